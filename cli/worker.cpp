#include "runtime/pipeline/worker.hpp"

#include <unistd.h>

#include <csignal>
#include <iostream>

#include "base/text.hpp"
#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "probe/host.hpp"
#include "runtime/pipeline/local_worker.hpp"
#include "runtime/rpc/driver.hpp"
#include "transport/device_library.hpp"

namespace baton::cli {
namespace {

struct WorkerCommandOptions {
  std::string listen = default_worker_address.text();
  std::optional<int> threads;
  std::string cache_dir;
  std::string phase;
  bool attached = false;
  bool drives_rpc = false;
  bool key_from_stdin = false;
};

constexpr Seconds longest_drain{600};

// Returns at the second signal, or when the worker has drained after the first.
void run_until_stopped(Worker& worker, const sigset_t& endings, const WorkerOptions& settings) {
  int received = 0;
  sigwait(&endings, &received);
  settings.log("draining; another signal stops it at once");
  worker.drain([] { ::_exit(0); });
  const timespec limit{.tv_sec = static_cast<time_t>(longest_drain.count())};
  while (sigtimedwait(&endings, nullptr, &limit) < 0 && errno == EINTR) {
  }
}

void exit_when_input_ends() {
  while (std::getchar() != EOF) {
  }
  ::_exit(0);
}

ClusterKey key_from_stdin() {
  std::string line;
  std::getline(std::cin, line);
  return ClusterKey::parse(line, "the first line of standard input");
}

// A copy that was sent over ssh is run by its own loader, whose arguments come before the
// program's.
std::vector<std::string> rpc_driver_command() {
  const std::string line = read_file("/proc/self/cmdline", megabyte);
  std::vector<std::string> command;
  for (const std::string_view word : split(line, '\0')) {
    if (word == "worker" && !command.empty()) break;
    command.emplace_back(word);
  }
  command.front() = std::filesystem::read_symlink("/proc/self/exe");
  command.insert(command.end(), {"worker", "--drive-rpc"});
  return command;
}

NetworkOptions network_options() {
#ifdef BATON_WITH_NCCL
  return {.device_library = nccl_library()};
#else
  return {};
#endif
}

void worker_command(const WorkerCommandOptions& options) {
  if (options.drives_rpc) {
    std::signal(SIGINT, SIG_IGN);
    drive_rpc();
  }
  const Address listen = Address::parse_listen(options.listen);
  WorkerOptions settings{.threads = options.threads,
                         .cache_dir = options.cache_dir,
                         .attached = options.attached,
                         .rpc_driver = rpc_driver_command()};
  if (!options.phase.empty())
    settings.phase = options.phase == "prefill" ? Phase::prefill : Phase::decode;
  sigset_t endings;
  sigemptyset(&endings);
  sigaddset(&endings, SIGTERM);
  if (!options.attached) {
    settings.log = say_with_time;
    sigaddset(&endings, SIGINT);
  } else {
    std::signal(SIGINT, SIG_IGN);  // Ctrl-C is for its parent to act on
  }
  pthread_sigmask(SIG_BLOCK, &endings,
                  nullptr);       // before any thread starts, so that all inherit it
  std::signal(SIGPIPE, SIG_IGN);  // a closed log is no reason to stop

  return_large_blocks_at_once();
  const ClusterKey key = options.key_from_stdin ? key_from_stdin() : ClusterKey::load_or_create();
  Network network(key, network_options());
  Worker worker(network, listen, settings);
  print(fmt::format("{}{}\n", listening_prefix, worker.address().text()));
  settings.log(
      fmt::format("cluster key {} from {}", key.fingerprint(),
                  options.key_from_stdin ? "standard input" : ClusterKey::default_path().string()));
  if (options.attached) std::thread(exit_when_input_ends).detach();
  run_until_stopped(worker, endings, settings);
  ::_exit(0);  // a worker has nothing to save, and a step or a download could take long to end
}

}  // namespace

void add_worker(CLI::App& app) {
  auto [command, options] =
      add_command(app, "worker", "Run layers for a coordinator", worker_command);
  command.add_option("--listen", options.listen, "HOST:PORT; port 0 takes any free one")
      ->capture_default_str();
  command.add_option("--threads", options.threads, "Compute threads; by default the cores")
      ->check(CLI::Range(1, max_threads));
  command.add_option("--cache-dir", options.cache_dir, "Where the weights that it is sent go");
  command.add_option("--phase", options.phase, "Its pool, unless the cluster file gives one")
      ->check(CLI::IsMember({"prefill", "decode"}));
  command.add_flag("--drive-rpc", options.drives_rpc)->group("");  // hidden: a worker starts these
  command.add_flag("--key-from-stdin", options.key_from_stdin, "Read the cluster key there");
  command.add_flag("--attached", options.attached, "Log nothing, and end when standard input does");
}

}  // namespace baton::cli
