#include <algorithm>
#include <csignal>
#include <thread>

#include "tests/cli/program.hpp"
#include "tests/support/seeded_file.hpp"

namespace baton::testing {
namespace {

const std::vector<std::string> short_run{"run", "--tokens", "1,2", "-n", "1"};
const std::vector<std::string> endless_run{"run", "--tokens", "1,2", "-n", "60000"};

std::string balanced(const SeededFile& file) {
  return fmt::format(
      "model = '{}'\n[placement]\npolicy = 'ram_balanced'\nobjective.context = 65536",
      file.path.string());
}

void wait_until_generating(Subprocess& run) {
  const Instant deadline = after(patience);
  while (run.output().empty()) REQUIRE(run.read_more(deadline));
}

bool is_running(pid_t pid) {
  std::string state;
  std::ifstream(fmt::format("/proc/{}/stat", pid)) >> state >> state >> state;
  return !state.empty() && state != "Z";
}

}  // namespace

TEST_CASE("bad input exits with 2 and one message that names the cause") {
  const SeededFile file({.layers = 1, .context = 4});
  const SeededFile foreign({.architecture = "falcon", .layers = 1});
  const User user;
  const auto with_model = [&](const std::filesystem::path& model,
                              const std::string& node_keys = "") {
    user.write_cluster(fmt::format("model = '{}'", model.string()),
                       {{{"127.0.0.1", 1}, node_keys}});
  };
  check_failed(user.run({"plan"}), 2, {"cluster.toml", "No such file"});
  check_failed(user.run({"plan", "--jsno"}), 2, {"--jsno"});
  with_model(file.path, "threads = ");
  check_failed(user.run({"plan"}), 2, {"cluster.toml, line 4"});
  with_model(file.path, "max_ram = 4");
  check_failed(user.run({"plan"}), 2, {"cluster.toml, line 4", "max_ram"});
  with_model(user.dir().write("bad.tsv", "token_embd.weight\t8,8\tF32\nblk.0.x\t8,eight\tF32\n"));
  check_failed(user.run({"plan"}), 2, {"bad.tsv, line 2", "eight"});

  const std::string whole = read_file(file.path, gigabyte);
  for (const std::size_t size : {std::size_t{100}, whole.size() - 100}) {
    with_model(user.dir().write("cut.gguf", whole.substr(0, size)));
    check_failed(user.run(short_run), 2, {"cut.gguf", "truncated"});
  }
  with_model(foreign.path);
  check_failed(user.run(short_run), 2, {"unsupported architecture 'falcon'"});
  with_model(file.path);
  check_failed(user.run({"run", "--tokens", "1,2,3,4,5"}), 2, {"5 tokens", "holds 4"});
  check_failed(user.run({"run", "--tokens", "1,320"}), 2, {"token 320", "vocabulary"});
  check_failed(user.run({"run", "--tokens", "1,x"}), 2, {"'x'"});
  check_failed(user.run({"run", "--prompt", "Hello"}), 2, {"tokenizer"});
  check_failed(user.run({"retire", "127.0.0.1:2"}), 2, {"127.0.0.1:2", "127.0.0.1:1"});
}

TEST_CASE("another user's worker refuses the coordinator") {
  const SeededFile file({.layers = 1});
  const User user;
  const User stranger;
  const RunningWorker worker(stranger);
  user.write_cluster(balanced(file), {{worker.address, ""}});
  check_failed(user.run(short_run), 1, {worker.address.text(), "cluster key"});
}

TEST_CASE("a run whose only worker is killed or frozen ends with the worker's name") {
  const SeededFile file({});
  const User user;
  for (const int signal : {SIGKILL, SIGSTOP}) {
    const RunningWorker worker(user);
    user.write_cluster("failure_timeout_secs = 1\n" + balanced(file), {{worker.address, ""}});
    Subprocess run(user.command(endless_run));
    wait_until_generating(run);
    ::kill(worker.process.pid(), signal);
    check_failed(run.wait(after(patience)).value(), 1, {"baton: " + worker.address.text()});
  }
}

TEST_CASE("a node that is down can still be retired") {
  const SeededFile file({});
  const User user;
  const RunningWorker survivor(user);
  const RunningWorker unreachable{User()};
  user.write_cluster(balanced(file), {{survivor.address, "layers = '0:3'"},
                                      {unreachable.address, "layers = '3:6'"}});
  check_mentions(user.output_of({"retire", unreachable.address.text()}), {"single", "0:6"});
}

TEST_CASE("local workers end when their coordinator is killed") {
  const SeededFile file({});
  const User user;
  const auto at = free_addresses(2);
  user.write_cluster(balanced(file), {{at[0], ""}, {at[1], ""}});
  Subprocess run(user.command(endless_run));
  wait_until_generating(run);
  const std::vector<pid_t> workers = children_of(run.pid());
  REQUIRE(workers.size() == 2);
  ::kill(run.pid(), SIGKILL);
  for (const Instant deadline = after(patience); std::ranges::any_of(workers, is_running);) {
    REQUIRE(Clock::now() < deadline);
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
}

}  // namespace baton::testing
