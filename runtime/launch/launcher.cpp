#include "runtime/launch/launcher.hpp"

#include "base/each_at_once.hpp"
#include "base/text.hpp"
#include "runtime/launch/ssh.hpp"

namespace baton {
namespace {

constexpr std::string_view remote_worker_script =
#include "remote_worker.sh.inc"
    ;

constexpr Seconds script_timeout{120};
constexpr Seconds copy_timeout{3600};

// The word with which the script ends.
std::string run_script(const Node& node, std::map<std::string, std::string> variables,
                       std::string_view input = {}) {
  constexpr std::string_view mark = "baton-up: ";
  variables["address"] = node.address.text();
  const std::string output =
      run_over_ssh(node.ssh, {remote_worker_script, std::move(variables), input},
                   input.empty() ? script_timeout : copy_timeout);
  const std::size_t found = output.rfind(mark);
  if (found == std::string::npos) throw Error("ssh did not run the command that it was given");
  return std::string(
      trim(split(std::string_view(output).substr(found + mark.size()), '\n').front()));
}

// A node's name may mean another address to itself, and its address may be a router's.
Address listen_address(const Address& node) {
  if (node.is_loopback()) return node;
  return {node.host.contains(':') ? "::" : "0.0.0.0", node.port};
}

// An empty text gives no result.
std::vector<LaunchResult> on_ssh_nodes(const Cluster& cluster,
                                       const std::function<std::string(const Node&)>& work) {
  std::vector<LaunchResult> results;
  for (std::size_t node = 0; node < cluster.nodes.size(); ++node) {
    if (!cluster.nodes[node].ssh.empty() && !cluster.nodes[node].assumed) results.push_back({node});
  }
  each_at_once(results, [&](LaunchResult& result) {
    try {
      result.text = work(cluster.nodes[result.node]);
    } catch (const std::exception& error) {
      result = {result.node, error.what(), true};
    }
  });
  std::erase_if(results, [](const LaunchResult& result) { return result.text.empty(); });
  return results;
}

}  // namespace

Launcher::Launcher(const ClusterKey& key, std::string version)
    : key_(key), version_(std::move(version)), network_(key) {}

std::optional<std::string> Launcher::why_silent(const Address& address) try {
  network_.dial(address).get();
  return std::nullopt;
} catch (const LinkError& error) {
  return std::string(error.cause());
}

std::string Launcher::start_one(const Node& node, Scope scope) {
  if (node.retired || node.role == NodeRole::draining) return {};
  const bool answers = !why_silent(node.address);
  if (answers && scope == Scope::unanswering) return {};
  if (const std::scoped_lock lock(mutex_); !bundle_) bundle_.emplace();
  std::map<std::string, std::string> variables{{"action", "start"},
                                               {"listen", listen_address(node.address).text()},
                                               {"answers", answers ? "true" : "false"},
                                               {"key", key_.text()},
                                               {"key_name", key_.fingerprint()},
                                               {"version", version_},
                                               {"build", bundle_->id()},
                                               {"platform", Bundle::platform()},
                                               {"cpu_flags", bundle_->cpu_flags()}};
  std::string outcome;
  try {
    outcome = run_script(node, variables);
    if (outcome == "missing") {
      if (const std::scoped_lock lock(mutex_); !tar_) tar_ = bundle_->tar();
      variables["action"] = "copy";
      outcome = "copied baton, and " + run_script(node, variables, *tar_);
    }
  } catch (const Error&) {
    if (answers || why_silent(node.address)) throw;
    outcome = "running";  // it was started meanwhile, under another of its names
  }
  if (const auto why = why_silent(node.address))
    throw Error("its worker runs, but cannot be reached at this address: {}", *why);
  if (outcome == "foreign") return "already running, though not by `baton up`";
  return outcome == "running" ? "already running" : outcome;
}

std::vector<LaunchResult> Launcher::start(const Cluster& cluster, Scope scope) {
  return on_ssh_nodes(cluster, [&](const Node& node) { return start_one(node, scope); });
}

std::vector<LaunchResult> Launcher::stop(const Cluster& cluster) {
  return on_ssh_nodes(cluster, [](const Node& node) {
    const bool was_running = run_script(node, {{"action", "stop"}}) == "stopped";
    return was_running ? "stopped" : "had no worker from `baton up`";
  });
}

}  // namespace baton
