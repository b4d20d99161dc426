#include "planner/pools.hpp"

#include <cmath>

namespace baton {
namespace {

// A prompt that needs more than one step beside running replies always goes to the pool, as it
// would hold them up.
constexpr int most_tokens_unmoved = 64;
constexpr int least_tokens_moved = 8;

}  // namespace

std::vector<Phase> pools_of(const Cluster& cluster) {
  const auto any = [&](Phase phase) {
    return std::ranges::contains(cluster.nodes, phase, &Node::phase);
  };
  const Phase unset = any(Phase::decode) && !any(Phase::prefill) ? Phase::prefill : Phase::decode;
  std::vector<Phase> pools(cluster.nodes.size());
  std::ranges::transform(cluster.nodes, pools.begin(), [&](const Node& node) {
    if (node.role == NodeRole::standby) return Phase::decode;
    return node.phase == Phase::unset ? unset : node.phase;
  });
  return pools;
}

Cluster only_pool(Cluster cluster, Phase pool) {
  const std::vector<Phase> pools = pools_of(cluster);
  for (std::size_t i = 0; i < pools.size(); ++i) {
    Node& node = cluster.nodes[i];
    // The decode pool takes over from the other, which therefore needs no standby.
    if (node.standby_for && pools[cluster.index_of(*node.standby_for)] == Phase::prefill)
      node.standby_for.reset();
    if (pools[i] != pool && node.role != NodeRole::draining) node.role = NodeRole::in_other_pool;
  }
  return cluster;
}

bool has_both_pools(const Cluster& cluster) {
  return has_active_node(only_pool(cluster, Phase::prefill)) &&
         has_active_node(only_pool(cluster, Phase::decode));
}

Cluster without_pools(Cluster cluster) {
  const bool has_both = has_both_pools(cluster);
  for (Node& node : cluster.nodes) {
    node.phase = Phase::unset;
    if (has_both) node.layers.reset();
  }
  if (has_both && cluster.policy == Policy::manual) cluster.policy = Policy::automatic;
  return cluster;
}

void attach_prefill(Plan& plan, Plan prefill, const Links& links, const Workload& workload) {
  const double cached_tokens = 1.0 * workload.context * workload.streams;
  double moving = 0;  // a token's cache, over the link that it keeps busiest
  double delay = 0;
  for (const Stage& from : prefill.stages) {
    for (const Stage& to : plan.stages) {
      if (!feeds(from, to)) continue;
      const LinkCaps link = links.link(from.node, to.node);
      if (link.bytes_per_second == 0) {
        return plan.notes.push_back(fmt::format("the prefill pool is unused, as {} cannot reach {}",
                                                from.address.text(), to.address.text()));
      }
      const double share = 1.0 * from.layers.overlap(to.layers).size() / to.layers.size();
      moving = std::max(moving, share * to.cache_bytes / cached_tokens / link.bytes_per_second);
      delay = std::max(delay, link.delay_seconds);
    }
  }
  // The last chunk's cache moves once it is computed. Then both pools report, and the prompt's last
  // token goes through the decode pool.
  const double prompt = workload.prompt_tokens;
  const double fixed = plan.seconds_per_token + prefill.link_seconds + 4 * delay;
  const double direct = plan.seconds_to_first_token / prompt;
  const double pooled = prefill.seconds_to_first_token / prompt;
  const double saved = direct - pooled - moving;
  const double even = saved > 0 ? std::ceil(fixed / saved) : most_tokens_unmoved;
  plan.prefill = {
      std::move(prefill.stages),
      static_cast<int>(std::clamp<double>(even, least_tokens_moved, most_tokens_unmoved)),
      fixed +
          prompt * (std::max(pooled, moving) + std::min(pooled, moving) / workload.prompt_steps())};
  plan.notes.append_range(prefill.notes);
}

}  // namespace baton
