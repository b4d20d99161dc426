#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include <csignal>

#include "base/text.hpp"
#include "tests/cli/program.hpp"
#include "tests/support/seeded_file.hpp"

namespace baton::testing {
namespace {

// Makes each layer's network one of `experts`, of which a token uses two.
auto with_experts(std::int64_t experts) {
  return [experts](TensorIndex& index) {
    index.metadata.values["llama.expert_count"] = experts;
    index.metadata.values["llama.expert_used_count"] = std::int64_t{2};
    for (TensorInfo tensor : std::exchange(index.tensors, {})) {
      const std::string stem = tensor.name.substr(0, tensor.name.rfind('.'));
      if (stem.ends_with("ffn_gate"))
        index.tensors.push_back(
            {stem + "_inp.weight", {tensor.dim(0), experts}, TensorType::parse("F32")});
      if (stem.ends_with("ffn_gate") || stem.ends_with("ffn_up") || stem.ends_with("ffn_down")) {
        tensor.name = stem + "_exps.weight";
        tensor.dims.push_back(experts);
      }
      index.tensors.push_back(tensor);
    }
  };
}

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
constexpr bool is_sanitized = true;  // which takes memory of its own
#else
constexpr bool is_sanitized = false;
#endif

constexpr Bytes cap = 68 * megabyte;
const std::string capped = fmt::format("max_ram_gb = {}\n", 1.0 * cap / gigabyte);

const SeededFile& large_mixture() {
  static const SeededFile file({.layers = 2, .kv_heads = 1, .context = 8192}, with_experts(134));
  return file;
}

Bytes peak_memory(pid_t pid) {
  std::ifstream status(fmt::format("/proc/{}/status", pid));
  for (std::string word; status >> word && word != "VmHWM:";) {
  }
  Bytes kibibytes = 0;
  status >> kibibytes;
  REQUIRE(kibibytes > 0);
  return kibibytes * 1024;
}

std::string model_keys() {
  return fmt::format("model = '{}'\n[placement.objective]\ncontext = 8192",
                     large_mixture().path.string());
}

std::vector<std::string> run_for(std::size_t tokens) {
  return {"run",    "--tokens", "5,6,7,8,9,10", "-n", std::to_string(tokens),
          "--temp", "1",        "--seed",       "3"};
}

void read_more_than(Subprocess& run, std::size_t bytes) {
  for (const Instant deadline = after(patience); run.output().size() <= bytes;)
    REQUIRE(run.read_more(deadline));
}

// Of the first stage or, if none runs, of some node.
nlohmann::json first_status(const User& user) {
  return nlohmann::json::parse(user.output_of({"status", "--json"})).at("nodes").at(0);
}

}  // namespace

TEST_CASE("a mixture three times a node's RAM gives the resident logits, within that RAM") {
  REQUIRE(std::filesystem::file_size(large_mixture().path) >= 3 * cap);
  const User user;
  const RunningWorker worker(user);
  const auto logits = [&](const std::string& node_keys) {
    user.write_cluster(model_keys(), {{worker.address, node_keys}});
    user.output_of({"run", "--tokens", fmt::format("{}", fmt::join(seeded_tokens(200), ",")), "-n",
                    "1", "--logits", "out"});
    return read_file(user.dir() / "out", gigabyte);
  };
  const std::string paged = logits(capped);
  {
    Subprocess run(user.command(run_for(8000)));
    read_more_than(run, 200);
    const auto status = first_status(user);
    CHECK(status.at("expert_hits") > 0);
    CHECK(status.at("expert_bytes_read") > megabyte);
    check_mentions(user.output_of({"status"}), {"% of experts found in RAM", "B read"});
  }
  if (!is_sanitized) CHECK(peak_memory(worker.process.pid()) <= cap);
  CHECK(paged == logits(""));
  CHECK(peak_memory(worker.process.pid()) > 3 * cap);
}

TEST_CASE("a node that was sent its experts pages them from its cache") {
  const User user;
  const std::vector<std::string> run{"run", "--tokens", "1,2,3", "-n", "8"};
  user.write_cluster(model_keys(), {{free_addresses(1)[0], "threads = 1"}});
  const std::string expected = user.output_of(run);
  user.write_cluster(model_keys(),
                     {{free_addresses(1)[0], capped + "threads = 1\nckpt_dir = 'none'"}});
  CHECK(user.output_of(run) == expected);
  check_mentions(user.output_of({"cache", "list"}), {"model.gguf"});
}

TEST_CASE("an expert that cannot be read fails its node, and the reply goes on") {
  const User user;
  const RunningWorker failing(user);
  const RunningWorker standby(user);
  const auto copy = user.dir() / "model.gguf";
  std::filesystem::copy_file(large_mixture().path, copy);
  user.write_cluster(
      model_keys(),
      {{failing.address, capped + fmt::format("ckpt_dir = '{}'", user.dir().path().string())},
       {standby.address, "role = 'standby'"}});
  Subprocess run(user.command(run_for(8000)));
  read_more_than(run, 0);
  std::filesystem::resize_file(copy, megabyte);
  for (const Instant deadline = after(patience);
       first_status(user).at("addr") != standby.address.text();)
    REQUIRE(Clock::now() < deadline);
  read_more_than(run, run.output().size() + 1000);
  ::kill(run.pid(), SIGKILL);
  const auto [code, signal, reply, log] = run.wait(after(patience)).value();
  check_mentions(log, {failing.address.text() + ": cannot read " + copy.string(),
                       "running on " + standby.address.text()});

  user.write_cluster(model_keys(), {{standby.address, ""}});
  CHECK(user.output_of(run_for(split(reply, ' ').size())).starts_with(reply));
}

}  // namespace baton::testing
