#include "base/text.hpp"
#include "runtime/import/model_source.hpp"
#include "tests/cli/program.hpp"

namespace baton::testing {

TEST_CASE("the example cluster continues a prompt as transformers does, and chats") {
  constexpr int skipped = 77;
  const std::filesystem::path cache = BATON_BINARY_DIR "/test-models";
  try {
    resolve_model("hf:HuggingFaceTB/SmolLM2-135M-Instruct", {}, {.cache = cache});
  } catch (const DownloadError& error) {
    fmt::print("skipped: {}\n", error.what());
    std::exit(skipped);
  }
  const User user;
  std::filesystem::create_directory(user.dir() / "cache");
  std::filesystem::create_directory_symlink(cache, user.dir() / "cache/baton");
  std::string cluster = read_file(BATON_SOURCE_DIR "/cluster.toml.example", megabyte);
  for (int port = 9101; const Address& free : free_addresses(3)) {
    const std::string listed = fmt::format("\naddr = \"127.0.0.1:{}\"", port++);
    cluster.replace(cluster.find(listed), listed.size(), fmt::format("\naddr = '{}'", free.text()));
  }
  user.dir().write("cluster.toml", cluster);

  const auto exit = user.run({"run", "--prompt", "In a relay race, the baton is", "-n", "24"});
  check_mentions(exit.errors, {"first", "middle", "last"});
  // Greedy decoding of the same checkpoint by transformers, in float32.
  CHECK(exit.output ==
        " passed from one runner to the next, with each runner taking turns running the baton. The "
        "baton is passed to\n");

  user.dir().write("lines", "My name is Ada. Say hello.\nWhat is my name? Answer briefly.\n");
  std::vector<std::string> chat = user.command({"run", "-n", "24"});
  chat.insert(chat.begin(), {"/bin/sh", "-c", R"(exec "$@" <"$0")", user.dir() / "lines"});
  const auto replies = Subprocess(chat).wait(after(patience)).value();
  REQUIRE_MESSAGE(replies.code == 0, replies.errors);
  check_mentions(std::string(split(trim(replies.output), '\n').back()), {"Ada"});
}

}  // namespace baton::testing
