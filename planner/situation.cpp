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
    if (!heads_a_stage(cluster, i)) continue;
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
    if (!std::ranges::contains(candidates, group_of(cluster, backed).front())) {
      throw InputError("node {} is a standby for {}, which cannot have a stage",
                       node.address.text(), node.standby_for->text());
    }
    backed_by[backed].push_back(i);
  }
  for (const std::size_t node : candidates) {
    if (const auto members = group_of(cluster, node); members.size() > 1)
      groups.try_emplace(node, members, hosts, backed_by, model, links, workload);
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

std::optional<Fit> Situation::fit(std::size_t node, LayerRange layers) const {
  if (groups.contains(node)) return groups.at(node).fit(layers);
  const std::optional<Layout> layout = stages[node]->best_layout(layers);
  const auto holds = [&](std::size_t standby) {
    return stages[standby]->best_layout(layers).has_value();
  };
  if (!layout || !std::ranges::all_of(backed_by[node], holds)) return std::nullopt;
  return Fit{stages[node]->time(*layout), stages[node]->fill(*layout)};
}

std::vector<Need> Situation::needs(std::size_t node, LayerRange layers) const {
  if (groups.contains(node)) return groups.at(node).needs(layers);
  std::vector<Need> all{{node, stages[node]->least_demand(layers)}};
  for (const std::size_t standby : backed_by[node])
    all.push_back({standby, stages[standby]->least_demand(layers)});
  return all;
}

std::vector<Stage> Situation::stages_on(std::size_t node, LayerRange layers) const {
  std::vector<Stage> members;
  if (groups.contains(node)) {
    members = groups.at(node).describe(layers);
  } else if (const std::optional<Layout> layout = stages[node]->best_layout(layers)) {
    members.emplace_back(stages[node]->describe(*layout)).node = node;
  }
  for (Stage& member : members) member.address = cluster.nodes[member.node].address;
  return members;
}

std::optional<Stage> Situation::mirror_on(std::size_t node, const Stage& stage) const {
  const ModelCost share = share_of(model, stage.share);
  const StageModel on_node(hosts[node], share, workload);
  const std::optional<Layout> layout = on_node.best_layout(stage.layers);
  if (!layout) return std::nullopt;
  Stage mirror = on_node.describe(*layout);
  mirror.node = node;
  mirror.address = cluster.nodes[node].address;
  mirror.rank = stage.rank;
  mirror.join(stage.share, stage.exchange);
  return mirror;
}

void total_up(Plan& plan, const Links& links, const Workload& workload) {
  Timing work;  // in stages
  Timing wire;
  Timing hops = links.to_coordinator(plan.stages.front().node);  // with their time on the wire
  Timing slowest;
  double longest = 0;
  const auto note = [&](const Stage& stage, bool is_link, Timing busy, double on_path) {
    slowest = longer(slowest, busy);
    const double seconds = steps_a_round(workload) == 1 ? on_path : busy.decode;
    if (seconds > longest)
      plan.bottleneck = {static_cast<std::size_t>(&stage - plan.stages.data()), is_link};
    longest = std::max(longest, seconds);
  };
  int rank = plan.world_size();
  for (Stage& stage : plan.stages) stage.rank = stage.share.leads() ? --rank : rank;
  for (const std::span<const Stage> crew : crews_of(plan.stages)) {
    Stage& leader = plan.stages[crew.data() - plan.stages.data()];
    const bool last = leader.rank == 0;
    const std::size_t next = last ? leader.node : std::to_address(crew.end())->node;
    const Timing hop = last ? links.to_coordinator(next) : links.between(leader.node, next);
    const Timing busy = last ? Timing{} : links.busy_between(leader.node, next);
    leader.hop_seconds = hop.decode;
    work += time_of(crew);
    wire += busy;
    hops += hop;
    note(*std::ranges::max_element(crew, {}, &Stage::seconds), false, time_of(crew),
         time_of(crew).decode);
    note(leader, true, busy, hop.decode);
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
