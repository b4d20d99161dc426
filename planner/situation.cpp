#include "planner/situation.hpp"

#include <algorithm>

namespace baton {
namespace {

// The tables hold a score for each candidate and range. This allows 1,000 nodes and 360 layers.
constexpr std::size_t max_scores = std::size_t{1} << 26;

std::vector<std::size_t> candidates_of(const Cluster& cluster) {
  std::vector<std::size_t> candidates;
  std::vector<std::size_t> pinned;
  for (std::size_t i = 0; i < cluster.nodes.size(); ++i) {
    const Node& node = cluster.nodes[i];
    if (node.role != NodeRole::active) continue;
    if (node.layers) pinned.push_back(i);
    if (node.layers || cluster.policy != Policy::manual) candidates.push_back(i);
  }
  std::ranges::sort(pinned, {}, [&](std::size_t i) { return *cluster.nodes[i].layers; });
  auto next_pinned = pinned.begin();
  for (std::size_t& candidate : candidates) {
    if (cluster.nodes[candidate].layers) candidate = *next_pinned++;
  }
  return candidates;
}

}  // namespace

Situation::Situation(const Cluster& of_cluster, std::span<const NodeCaps> caps,
                     const ModelCost& of_model, const Workload& of_workload)
    : cluster(of_cluster),
      model(of_model),
      workload(of_workload),
      links(cluster, caps, model, workload),
      hosts(hosts_of(cluster, caps)),
      stages(hosts.size()),
      backed_by(hosts.size()),
      candidates(candidates_of(cluster)) {
  if (candidates.size() * model.layers.size() * model.layers.size() / 2 > max_scores) {
    throw InputError(
        "{} nodes and {} layers are beyond the planner's limit: nodes x layers^2 may "
        "be at most {}",
        candidates.size(), model.layers.size(), 2 * max_scores);
  }
  for (std::size_t i = 0; i < hosts.size(); ++i) {
    const Node& node = cluster.nodes[i];
    if (node.role != NodeRole::draining) stages[i].emplace(hosts[i], model, workload);
    if (node.role != NodeRole::standby || !node.standby_for) continue;
    const std::size_t backed = cluster.index_of(*node.standby_for);
    if (std::ranges::count(candidates, backed) == 0) {
      throw InputError("node {} is a standby for {}, which cannot have a stage",
                       node.address.text(), node.standby_for->text());
    }
    backed_by[backed].push_back(i);
  }
}

RouteProblem Situation::problem(
    const std::function<Score(std::size_t node, LayerRange)>& score) const {
  const int layers = model.layer_count();
  RouteProblem problem{.layers = layers};
  if (can_try_any_order(candidates.size(), layers)) problem.order = Order::any;

  for (const std::size_t node : candidates) {
    const std::optional<LayerRange>& pin = cluster.nodes[node].layers;
    Candidate& candidate = problem.candidates.emplace_back();
    candidate.required = needs_stage(node);
    candidate.scores.resize(layers);
    if (pin) {
      candidate.scores[pin->begin].resize(pin->size());
      candidate.scores[pin->begin].back() = score(node, *pin);
      continue;
    }
    for (int begin = 0; begin < layers; ++begin) {
      for (int end = begin + 1; end <= layers; ++end) {
        const Score next = score(node, {begin, end});
        if (next.cost == impossible) break;
        candidate.scores[begin].push_back(next);
      }
    }
  }
  return problem;
}

void total_up(Plan& plan, const Links& links, const Workload& workload) {
  Timing hops = links.to_coordinator(plan.stages.front().node) +
                links.to_coordinator(plan.stages.back().node);
  Timing work;
  double slowest = 0;
  const int world_size = static_cast<int>(plan.stages.size());
  for (int block = 0; block < world_size; ++block) {
    Stage& stage = plan.stages[block];
    stage.rank = rank_of_block(block, world_size);
    if (block > 0) hops += links.between(plan.stages[block - 1].node, stage.node);
    work += {stage.seconds, stage.prefill_seconds};
    slowest = std::max(slowest, stage.seconds);
  }
  plan.link_seconds = hops.decode;
  plan.seconds_per_token = work.decode + hops.decode;
  plan.seconds_to_first_token = work.prefill + hops.prefill;
  plan.tokens_per_second = 1 / std::max(slowest, plan.seconds_per_token / workload.streams);
}

}  // namespace baton
