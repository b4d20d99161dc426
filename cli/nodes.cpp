#include "cli/nodes.hpp"

#include "cli/console.hpp"
#include "cli/setup.hpp"
#include "planner/cluster_file.hpp"
#include "runtime/launch/discovery.hpp"
#include "runtime/launch/local_gpus.hpp"
#include "runtime/launch/slurm.hpp"
#include "runtime/pipeline/retired_nodes.hpp"

namespace baton::cli {
namespace {

void say_left_out(std::string_view host, std::string_view why) {
  say(fmt::format("note: left out {}: {}", host, why));
}

bool takes_slurm_nodes(const Cluster& cluster) {
  return is_in_slurm_job() && std::ranges::all_of(cluster.nodes, &Node::is_discovered) &&
         cluster.discovery.ssh_hosts.empty() && !cluster.discovery.subnet;
}

void start_in_slurm_job(const Cluster& cluster) {
  const ClusterKey key = ClusterKey::load_or_create();
  // Another command of this job may have started them.
  if (Network(key).knock(cluster.nodes.front().address, Seconds(5)).get()) return;
  [[maybe_unused]] static const auto until_exit =
      start_slurm_workers(fleet_options().worker_program, cluster, key);
}

void start_over_ssh(Cluster& cluster) {
  if (std::ranges::all_of(cluster.nodes,
                          [](const Node& node) { return node.ssh.empty() || node.assumed; }))
    return;
  std::vector<Address> failed;
  for (const auto& [place, text, has_failed] : Launcher(ClusterKey::load_or_create(), version_text)
                                                   .start(cluster, Launcher::Scope::unanswering)) {
    const Node& node = cluster.nodes[place];
    if (!has_failed) {
      say(fmt::format("{}: {}; `baton down` stops it", node.address.text(), text));
    } else if (node.is_discovered) {
      say_left_out(node.ssh, text);
      failed.push_back(node.address);
    } else {
      say(fmt::format("note: cannot start {}: {}", node.address.text(), text));
    }
  }
  std::erase_if(cluster.nodes,
                [&](const Node& node) { return std::ranges::contains(failed, node.address); });
}

}  // namespace

Cluster read_named_nodes(const std::string& path) {
  Cluster cluster =
      read_cluster_file(path, is_in_slurm_job() ? NodeList::optional : NodeList::required);
  for (const std::string& note : cluster.notes) say("note: " + note);
  takes_slurm_nodes(cluster) ? add_slurm_nodes(cluster) : add_ssh_hosts(cluster, say_left_out);
  add_node_for_each_gpu(cluster, local_gpus());
  mark_retirements(cluster);
  return cluster;
}

void discover(Cluster& cluster) {
  if (cluster.discovery.subnet || !cluster.discovery.ssh_hosts.empty()) {
    Network network(ClusterKey::load_or_create());
    find_workers(cluster, network, say_left_out);
    mark_retirements(cluster);
  }
  if (cluster.nodes.empty()) throw Error("[discover] found no node, and the file lists none");
}

Cluster read_cluster(const std::string& path) {
  Cluster cluster = read_named_nodes(path);
  discover(cluster);
  return cluster;
}

Cluster start_cluster(const std::string& path, const std::string& model) {
  Cluster cluster = read_named_nodes(path);
  if (!model.empty())
    cluster.model = model.starts_with("hf:") ? model : std::filesystem::absolute(model).string();
  takes_slurm_nodes(cluster) ? start_in_slurm_job(cluster) : start_over_ssh(cluster);
  discover(cluster);
  return cluster;
}

}  // namespace baton::cli
