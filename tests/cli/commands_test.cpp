#include <nlohmann/json.hpp>

#include "base/text.hpp"
#include "runtime/model/model_runner.hpp"
#include "runtime/text/sampling.hpp"
#include "tests/cli/program.hpp"
#include "tests/support/seeded_file.hpp"

namespace baton::testing {

using nlohmann::json;

TEST_CASE("the demo goes through all its steps") {
  check_mentions(User().output_of({"demo"}), {"GFLOP/S", "standby", "Retire", "bit-identical"});
}

TEST_CASE("run on local workers prints the reply and the logits of one process") {
  const SeededFile file({});
  const User user;
  const auto at = free_addresses(2);
  user.write_cluster(
      fmt::format("model = '{}'", file.path.string()),
      {{at[0], "layers = '0:4'\nthreads = 1"}, {at[1], "layers = '4:6'\nthreads = 1"}});
  const std::string reply =
      user.output_of({"run", "--tokens", "5, 6,7", "-n", "2", "--logits", "out"});

  ModelRunner whole(file.source,
                    {.layers = {0, 6}, .workload = {.context = 1024, .logit_rows = 3}});
  const auto logits = whole.forward({{{0, 0, 3, 3}}, {5, 6, 7}}, {});
  std::ifstream written(user.dir() / "out");
  CHECK(std::vector(std::istream_iterator<float>(written), {}) ==
        std::vector(logits.begin(), logits.end()));
  CHECK(split(read_file(user.dir() / "out", megabyte), '\n').size() == 4);
  const Token first = sample(logits.last(logits.size() / 3), {}, 2);
  const Token second = sample(whole.forward({{{0, 3, 1, 1}}, {first}}, {}), {}, 3);
  CHECK(reply == fmt::format("{} {}\n", first, second));
}

TEST_CASE("bench and probe print their figures as JSON") {
  const SeededFile file({});
  const User user;
  const RunningWorker worker(user);
  user.write_cluster(fmt::format("model = '{}'", file.path.string()), {{worker.address, ""}});
  const auto figures = json::parse(user.output_of(
      {"bench", "--prompt-tokens", "300", "--gen-tokens", "4", "--streams", "3", "--json"}));
  for (const char* key :
       {"load_seconds", "prefill_tokens_per_second", "decode_tokens_per_second"}) {
    CHECK(figures.at(key).get<double>() > 0);
  }
  const auto node = json::parse(user.output_of({"probe", "--json"})).at("nodes").at(0);
  CHECK(node.at("addr") == worker.address.text());
  CHECK(node.at("devices").at(0).at("gflops").get<double>() > 0);
}

TEST_CASE("a manifest plans as its GGUF does, and retiring promotes the standby") {
  const SeededFile file({});
  const User user;
  user.dir().write("model.tsv", user.output_of({"manifest", file.path}));
  const std::string assume = "[node.assume]\nram_gb = 8\ngflops = 100\nmemory_gb_per_s = 20";
  user.write_cluster(
      "model = 'model.tsv'\n[placement]\npolicy = 'ram_balanced'\nobjective.context = 512",
      {{{"127.0.0.1", 1}, assume},
       {{"127.0.0.1", 2}, assume},
       {{"127.0.0.1", 3}, "role = 'standby'\nstandby_for = '127.0.0.1:2'\n" + assume}});
  auto stages = json::parse(user.output_of({"plan", "--json"})).at("stages");
  CHECK(stages ==
        json::parse(user.output_of({"plan", "--model", file.path, "--json"})).at("stages"));
  REQUIRE(stages.size() == 2);
  stages[1]["addr"] = "127.0.0.1:3";
  CHECK(stages == json::parse(user.output_of({"retire", "127.0.0.1:2", "--json"})).at("stages"));
  CHECK_FALSE(std::filesystem::exists(user.dir() / "config"));
}

}  // namespace baton::testing
