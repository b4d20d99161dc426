#include "planner/situation.hpp"

#include <algorithm>

#include "planner/pins.hpp"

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

RouteProblem Situation::problem(const ScoreRange& score, std::span<const std::size_t> nodes,
                                Pins pins) const {
  const int layers = model.layer_count();
  RouteProblem problem{
      .layers = layers,
      .order = can_try_any_order(nodes.size(), layers) ? Order::any : Order::guided};
  // As no other node is offered a pinned layer, every route honours the pins.
  const std::vector<LayerRange> gaps =
      pins == Pins::kept ? unpinned_layers(cluster, layers) : std::vector{LayerRange{0, layers}};
  const auto readers = readers_across_cuts(model);
  for (const std::size_t node : nodes) {
    const std::optional<LayerRange>& pin = cluster.nodes[node].layers;
    Candidate& candidate = problem.candidates.emplace_back();
    candidate.required = pins == Pins::kept && needs_stage(node);
    candidate.scores.resize(layers);
    if (pin && pins == Pins::kept) {
      candidate.scores[pin->begin].resize(pin->size());
      candidate.scores[pin->begin].back() = score(node, *pin);
      continue;
    }
    for (const LayerRange gap : gaps) {
      for (int begin = gap.begin; begin < gap.end; ++begin) {
        for (int end = begin + 1; end <= gap.end && !readers[begin]; ++end) {
          const Score next = score(node, {begin, end});
          if (next.cost == impossible) break;
          candidate.scores[begin].push_back(readers[end] ? Score{} : next);
        }
      }
    }
  }
  return problem;
}

std::optional<Stage> Situation::stage_on(std::size_t node, LayerRange layers) const {
  const std::optional<Layout> layout = stages[node]->best_layout(layers);
  if (!layout) return std::nullopt;
  Stage stage = stages[node]->describe(*layout);
  stage.node = node;
  stage.address = cluster.nodes[node].address;
  return stage;
}

void total_up(Plan& plan, const Links& links, const Workload& workload) {
  Timing work;  // in stages
  Timing wire;
  Timing hops = links.to_coordinator(plan.stages.front().node);  // with their time on the wire
  Timing slowest;
  double longest = 0;
  const auto note = [&](std::size_t block, bool is_link, Timing busy, double on_path) {
    slowest = {std::max(slowest.decode, busy.decode), std::max(slowest.prefill, busy.prefill)};
    const double seconds = steps_a_round(workload) == 1 ? on_path : busy.decode;
    if (seconds > longest) plan.bottleneck = {block, is_link};
    longest = std::max(longest, seconds);
  };
  const int world_size = static_cast<int>(plan.stages.size());
  for (int block = 0; block < world_size; ++block) {
    Stage& stage = plan.stages[block];
    stage.rank = rank_of_block(block, world_size);
    const bool last = stage.rank == 0;
    const std::size_t next = last ? stage.node : plan.stages[block + 1].node;
    const Timing hop = last ? links.to_coordinator(next) : links.between(stage.node, next);
    const Timing busy = last ? Timing{} : links.busy_between(stage.node, next);
    stage.hop_seconds = hop.decode;
    work += {stage.seconds, stage.prefill_seconds};
    wire += busy;
    hops += hop;
    note(block, false, {stage.seconds, stage.prefill_seconds}, stage.seconds);
    note(block, true, busy, hop.decode);
  }
  const double chunks = workload.prompt_steps();
  plan.decode_batch = workload.decode_batch;
  plan.prompt_tokens = workload.prompt_tokens;
  plan.streams = workload.streams;
  plan.link_seconds = hops.decode;
  plan.seconds_per_token = work.decode + hops.decode;
  plan.seconds_to_first_token = (work + wire).prefill / chunks +
                                slowest.prefill * (chunks - 1) / chunks + (hops - wire).prefill;
  const double round = std::max(steps_a_round(workload) * slowest.decode, plan.seconds_per_token);
  plan.tokens_per_second = workload.streams / round;
  plan.bottleneck.share = steps_a_round(workload) * longest / round;
}

}  // namespace baton
