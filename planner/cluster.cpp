#include "planner/cluster.hpp"

#include <algorithm>

#include "planner/blocks.hpp"
#include "planner/device_choice.hpp"

namespace baton {

bool Node::drives_rpc() const { return !DeviceChoice::parse(device).rpc_devices().empty(); }

std::size_t Cluster::index_of(const Address& address) const {
  const auto found =
      std::ranges::find_if(nodes, [&](const Node& node) { return node.is_at(address); });
  if (found != nodes.end()) return found - nodes.begin();
  std::string known;
  for (const Node& node : nodes) known += (known.empty() ? "" : ", ") + node.address.text();
  throw InputError("the cluster has no node {}; it has {}", address.text(),
                   known.empty() ? "none" : known);
}

std::vector<std::size_t> group_of(const Cluster& cluster, std::size_t node) {
  const Node& own = cluster.nodes[node];
  if (own.group.empty() || own.role != NodeRole::active) return {node};
  std::vector<std::size_t> members;
  for (std::size_t i = 0; i < cluster.nodes.size(); ++i) {
    const Node& other = cluster.nodes[i];
    if (other.role == NodeRole::active && other.group == own.group) members.push_back(i);
  }
  return members;
}

bool heads_a_stage(const Cluster& cluster, std::size_t node) {
  return cluster.nodes[node].role == NodeRole::active && group_of(cluster, node).front() == node;
}

Workload workload_for(const Cluster& cluster, const TensorIndex& index) {
  Workload workload = cluster.workload;
  if (cluster.default_context) {
    const std::int64_t trained = architecture_count(index.metadata, "context_length").value_or(0);
    if (trained > 0) workload.context = std::min<std::int64_t>(workload.context, trained);
  }
  workload.most_stages =
      std::clamp<int>(cluster.nodes.size(), 1, std::max<int>(1, group_blocks(index).layers.size()));
  // No step is larger than a chunk of the longest prompt.
  workload.micro_batch = std::max(workload.prompt_chunk(workload.context), workload.logit_rows);

  // Shrinking both keeps the balance of prefill and decode that the user described.
  const std::int64_t request = std::int64_t{workload.prompt_tokens} + workload.reply_tokens;
  if (request > workload.context) {
    workload.reply_tokens = std::int64_t{workload.reply_tokens} * workload.context / request;
    workload.prompt_tokens = workload.context - workload.reply_tokens;
  }
  return workload;
}

void drain(Cluster& cluster, std::size_t node, std::optional<std::size_t> successor) {
  Node& leaving = cluster.nodes.at(node);
  leaving.role = NodeRole::draining;
  std::optional<Address> heir;
  if (successor) {
    Node& promoted = cluster.nodes.at(*successor);
    promoted.role = NodeRole::active;
    promoted.standby_for.reset();
    promoted.layers = leaving.layers;
    promoted.group = leaving.group;
    promoted.phase = leaving.phase;
    heir = promoted.address;
  }
  for (Node& other : cluster.nodes) {
    if (other.standby_for == leaving.address) other.standby_for = heir;
  }
}

Cluster with_standbys_promoted(Cluster cluster) {
  for (std::size_t i = 0; i < cluster.nodes.size(); ++i) {
    const Node& node = cluster.nodes[i];
    if (node.role != NodeRole::standby || !node.standby_for) continue;
    const std::size_t backed = cluster.index_of(*node.standby_for);
    if (cluster.nodes[backed].role == NodeRole::draining) drain(cluster, backed, i);
  }
  return cluster;
}

}  // namespace baton
