#include "runtime/import/model_source.hpp"

#include <future>

#include "tests/import/fake_hub.hpp"
#include "tests/import/tensor_values.hpp"
#include "tests/support/mentions.hpp"

namespace baton {
namespace {

using namespace testing;
namespace fs = std::filesystem;

std::string contents(const fs::path& path) { return read_file(path, gigabyte); }

int count_files(const fs::path& folder, std::string_view extension) {
  int count = 0;
  for (const auto& entry : fs::recursive_directory_iterator(folder)) {
    count += entry.path().extension() == extension ? 1 : 0;
  }
  return count;
}

// No two parts of it are alike, so a byte in the wrong place shows.
std::string weights() {
  std::string text;
  for (int i = 0; text.size() < 10'000; ++i) text += std::to_string(i);
  return text;
}

const Files one_gguf{{"tiny-Q8_0.gguf", weights()}};

struct Setup {
  explicit Setup(Files files = one_gguf, FakeHub::Faults faults = {})
      : hub(std::move(files), std::move(faults)) {}

  fs::path resolve(std::string_view model = "hf:owner/tiny:Q8_0") const {
    return resolve_model(model, dir.path(), options);
  }

  void check_refused(std::string_view model, std::initializer_list<std::string_view> parts) const {
    check_refuses([&] { resolve(model); }, parts);
  }

  void check_fails(std::initializer_list<std::string_view> parts) const {
    check_refuses<DownloadError>([&] { resolve(); }, parts);
    CHECK(count_files(dir.path(), ".gguf") == 0);
  }

  TempDir dir;
  FakeHub hub;
  SourceOptions options{.cache = dir / "cache",
                        .endpoint = hub.endpoint() + "/",
                        .token = "secret",
                        .retry_delay = Seconds(0)};
};

TEST_CASE("a file is itself, and a folder is the one GGUF in it") {
  const Setup setup;
  const auto manifest = setup.dir.write("a.tsv", "");
  CHECK(setup.resolve("a.tsv") == manifest);
  CHECK(setup.resolve(manifest.string()) == manifest);
  const auto first = setup.dir.write("m/a-00001-of-00002.gguf", "");
  setup.dir.write("m/a-00002-of-00002.gguf", "");
  setup.dir.write("m/mmproj-a.gguf", "");
  CHECK(setup.resolve("m") == first);
  setup.dir.write("m/b.gguf", "");
  setup.check_refused("m", {"several", "a, b"});
  setup.check_refused(".", {"neither"});
}

TEST_CASE("a name that is no model says what to write, and asks no one") {
  const Setup setup;
  setup.check_refused("owner/tiny", {"'hf:owner/tiny'"});
  setup.check_refused("https://huggingface.co/owner/tiny", {"'hf:owner/tiny'"});
  setup.check_refused("models/a.gguf", {"the model", "a.gguf does not exist"});
  setup.check_refused(" ", {"empty"});
  for (const auto* name : {"hf:", "hf:tiny", "hf:../tiny", "hf:a/b/c", "hf:a/b:", "hf:a/b:../c"}) {
    setup.check_refused(name, {"hf:owner/name"});
  }
  CHECK(setup.hub.requests_with("GET") == 0);
}

TEST_CASE("a checkpoint's folder is imported once, and again when it changes") {
  Setup setup;
  int imports = 0;
  setup.options.progress = [&](auto, Bytes done, Bytes total) { imports += done == total ? 1 : 0; };
  Checkpoint checkpoint = Checkpoint::llama();
  checkpoint.write(setup.dir);
  const fs::path first = setup.resolve("tiny");
  setup.dir.write("tiny/README.md", "");
  CHECK(setup.resolve("./tiny/") == first);
  CHECK(imports == 1);

  checkpoint.config["rope_theta"] = "77";
  checkpoint.write(setup.dir);
  CHECK(read_gguf_index(setup.resolve("tiny")).metadata.get<double>("llama.rope.freq_base") == 77);
  CHECK(count_files(setup.options.cache, ".gguf") == 1);
}

TEST_CASE("a hub checkpoint is downloaded once, however many ask, and only its GGUF stays") {
  Checkpoint checkpoint = Checkpoint::llama();
  checkpoint.sharded = true;
  checkpoint.other_files = {{"consolidated.safetensors", "a second copy"}};
  const Setup setup(checkpoint.files());
  auto other = std::async(std::launch::async, [&] { return setup.resolve("hf:owner/tiny"); });
  const fs::path model = setup.resolve("hf:owner/tiny");
  CHECK(other.get() == model);
  CHECK(setup.hub.requests_with("part-0.") == 1);
  CHECK(setup.hub.requests_with("consolidated") == 0);
  CHECK(count_files(setup.options.cache, ".safetensors") == 0);

  const int requests = setup.hub.requests_with("GET");
  CHECK(setup.resolve("hf:owner/tiny") == model);
  CHECK(setup.hub.requests_with("GET") == requests);

  import_model(checkpoint.write(setup.dir).string(), setup.dir / "local.gguf");
  CHECK((contents(model) == contents(setup.dir / "local.gguf")));
}

TEST_CASE("import from the hub writes the type asked for, and refuses before the weights arrive") {
  Checkpoint checkpoint = Checkpoint::llama();
  const Setup good(checkpoint.files());
  check_refuses([&] { import_model("hf:owner/tiny", good.dir / "no/out.gguf", {}, good.options); },
                {"cannot write"});
  CHECK(good.hub.requests_with("GET") == 0);
  import_model("hf:owner/tiny", good.dir / "out.gguf", {TensorType::parse("q8_0")}, good.options);
  CHECK(read_gguf_index(good.dir / "out.gguf").tensors.front().type.name() == "Q8_0");
  CHECK(count_files(good.options.cache, ".safetensors") == 0);

  checkpoint.config["hidden_act"] = R"("relu")";
  const Setup bad(checkpoint.files());
  bad.check_refused("hf:owner/tiny", {"hidden_act"});
  CHECK(bad.hub.requests_with(".safetensors") == 0);
}

TEST_CASE("a tag picks a published GGUF with its shards, or lists what there is") {
  const Setup setup({{"Q4 K/tiny-Q4_K_M-00001-of-00002.gguf", "one"},
                     {"Q4 K/tiny-Q4_K_M-00002-of-00002.gguf", "two"},
                     {"tiny-BF16.gguf", "brain"},
                     {"tiny.f16.gguf", "half"},
                     {"mmproj-F16.gguf", "eyes"},
                     {"tiny-Q2_K.gguf", "plain"},
                     {"tiny-UD-Q2_K.gguf", "dynamic"},
                     {"tiny-Q6_K-00001-of-00002.gguf", "alone"},
                     {"../../tiny-Q3_K.gguf", "outside"}});
  const fs::path first = setup.resolve("hf:owner/tiny:q4_k_m");
  CHECK(contents(first) == "one");
  CHECK(contents(first.parent_path() / "tiny-Q4_K_M-00002-of-00002.gguf") == "two");
  CHECK(contents(setup.resolve("hf:owner/tiny:F16")) == "half");
  CHECK(contents(setup.resolve("hf:owner/tiny:tiny-Q2_K")) == "plain");
  setup.check_refused("hf:owner/tiny:Q2_K", {"several", "tiny-Q2_K, tiny-UD-Q2_K"});
  setup.check_refused("hf:owner/tiny:Q6_K", {"1 of the 2 shards"});
  setup.check_refused("hf:owner/tiny:Q3_K", {"no Q3_K", "tiny-Q4_K_M", "tiny-BF16"});
  setup.check_refused("hf:owner/tiny", {"holds GGUFs", "tiny-BF16"});
}

TEST_CASE("a download goes on from where its connection broke or stalled") {
  SUBCASE("as often as it makes headway") {
    const Setup setup(one_gguf, {.cut_after = 1000, .cuts = 8});
    CHECK((contents(setup.resolve()) == weights()));
    CHECK(setup.hub.requests_with("Range: bytes=8000-") == 1);
  }
  SUBCASE("from a server that ignores Range") {
    const Setup setup(one_gguf, {.cut_after = 1000, .cuts = 2, .ignore_range = true});
    CHECK((contents(setup.resolve()) == weights()));
  }
  SUBCASE("after a silence") {
    Setup setup(one_gguf, {.cut_after = 1000, .cuts = 1, .stall = true});
    setup.options.stall_timeout = Seconds(0.5);
    CHECK((contents(setup.resolve()) == weights()));
  }
}

TEST_CASE("a later run resumes a download that failed, and starts again if that part was damaged") {
  for (const bool corrupt : {false, true}) {
    Setup setup(one_gguf,
                {.cut_after = 3000, .cuts = 99, .ignore_range = true, .corrupt = corrupt});
    setup.check_fails({"tiny-Q8_0.gguf"});
    setup.hub.set_faults({});
    const int before = setup.hub.requests_with(".gguf");
    CHECK((contents(setup.resolve()) == weights()));
    CHECK(setup.hub.requests_with(".gguf") - before == (corrupt ? 2 : 1));
  }
}

TEST_CASE("a refusal, an outage and a wrong checksum are download errors, after bounded tries") {
  const Setup gated(one_gguf, {.status = 403});
  gated.check_fails({"403", "HF_TOKEN"});
  CHECK(gated.hub.requests_with(".gguf") == 1);
  check_refuses<DownloadError>([&] { gated.resolve("hf:owner/other"); }, {"owner/other", "401"});

  const Setup down(one_gguf, {.status = 503});
  down.check_fails({"503"});
  CHECK(down.hub.requests_with(".gguf") == 4);

  const Setup damaged(one_gguf, {.corrupt = true});
  damaged.check_fails({"checksum"});
  CHECK(count_files(damaged.dir.path(), ".part") == 0);
}

TEST_CASE("the token goes to the hub and not to where it redirects") {
  const FakeHub storage(one_gguf, {.cut_after = 1000, .cuts = 1});
  const Setup setup(one_gguf, {.redirect_to = storage.endpoint()});
  CHECK((contents(setup.resolve()) == weights()));
  CHECK(setup.hub.requests_with("Authorization: Bearer secret") == setup.hub.requests_with("GET"));
  CHECK(storage.requests_with("Range: bytes=1000-") == 1);
  CHECK(storage.requests_with("secret") == 0);
}

}  // namespace
}  // namespace baton
