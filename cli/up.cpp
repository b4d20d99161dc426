#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "cli/nodes.hpp"

namespace baton::cli {
namespace {

struct UpOptions {
  std::string cluster = default_cluster_file;
};

void report(const Cluster& cluster, const std::vector<LaunchResult>& results, const char* verb) {
  if (results.empty()) say("No node has `ssh`, so there is nothing to do.");
  for (const auto& [node, text, failed] : results) {
    const std::string line = fmt::format("{}: {}\n", cluster.nodes[node].address.text(), text);
    failed ? say(line) : print(line);
  }
  if (const auto failures = std::ranges::count(results, true, &LaunchResult::failed); failures > 0)
    throw Error("could not {} {} of {} workers", verb, failures, results.size());
}

void up_command(const UpOptions& options) {
  const Cluster cluster = read_named_nodes(options.cluster);
  Launcher launcher(ClusterKey::load_or_create(), version_text);
  report(cluster, launcher.start(cluster, Launcher::Scope::all), "start");
}

void down_command(const UpOptions& options) {
  const Cluster cluster = read_named_nodes(options.cluster);
  report(cluster, Launcher::stop(cluster), "stop");
}

}  // namespace

void add_up(CLI::App& app) {
  for (auto [command, options] :
       {add_command(app, "up", "Start a worker on each node that has ssh", up_command),
        add_command(app, "down", "Stop the workers that `up` started", down_command)}) {
    command.add_option("cluster", options.cluster, "Cluster file")->capture_default_str();
  }
}

}  // namespace baton::cli
