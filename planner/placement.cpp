#include "planner/placement.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "planner/no_fit.hpp"
#include "planner/pins.hpp"
#include "planner/spares.hpp"
#include "planner/split_search.hpp"

namespace baton {
namespace {

void check_pins(const Cluster& cluster, int layer_count) {
  const std::vector<LayerRange> gaps = unpinned_layers(cluster, layer_count);
  if (gaps.size() <= free_node_count(cluster)) return;
  std::vector<std::string> ranges(gaps.size());
  std::ranges::transform(gaps, ranges.begin(), &LayerRange::text);
  throw InputError("the nodes' `layers` leave a gap at {} of the model's 0:{}, and {}",
                   fmt::format("{}", fmt::join(ranges, " and ")), layer_count,
                   cluster.policy == Policy::manual ? "policy \"manual\" fills none"
                                                    : "each gap needs a node without `layers`");
}

// Says so if the node has room for another layer and a standby that names it does not.
void add_standby_limits(Plan& plan, const Situation& situation, const Stage& stage) {
  const auto [begin, end] = stage.layers;
  if (situation.cluster.nodes[stage.node].layers || plan.stages.size() == 1) return;
  const LayerRange longer = begin > 0 ? LayerRange{begin - 1, end} : LayerRange{begin, end + 1};
  if (!situation.stages[stage.node]->best_layout(longer)) return;
  for (const std::size_t standby : situation.backed_by[stage.node]) {
    if (situation.stages[standby]->best_layout(longer)) continue;
    plan.notes.push_back(fmt::format("{} could hold more layers, but its standby {} could not",
                                     stage.address.text(),
                                     situation.cluster.nodes[standby].address.text()));
  }
}

void add_notes(Plan& plan, const Situation& situation) {
  for (const Stage& stage : plan.stages) {
    add_standby_limits(plan, situation, stage);
    const Host& host = situation.hosts[stage.node];
    if (host.disk_rate_assumed && stage.paged_bytes > 0) {
      plan.notes.push_back(fmt::format("the disk of {} is assumed to read {}/s",
                                       stage.address.text(),
                                       format_bytes(host.disk_bytes_per_second)));
    }
  }
  if (situation.cluster.policy != Policy::automatic) return;
  if (objective_of(situation.cluster, situation.workload) == Objective::throughput &&
      situation.workload.streams == 1 && situation.candidates.size() > 1) {
    plan.notes.emplace_back(
        "one stream keeps one stage busy at a time; set streams to plan for more");
  }
}

// Empty unless the model would fit if every node could reach every other.
std::optional<NoFit> explain_missing_links(const Situation& situation) {
  RouteProblem problem = Scorer(situation, Objective::memory).problem(situation.candidates);
  bool any_missing = false;
  for (Candidate& candidate : problem.candidates) {
    candidate.end_cost = 0;
    for (std::vector<Score>& row : candidate.scores) {
      for (Score& score : row) score = score.cost == impossible ? Score{} : Score{0};
    }
    for (Score& hop : candidate.hops) {
      any_missing |= hop.cost == impossible;
      hop = {hop.cost == impossible ? 1.0 : 0.0};
    }
  }
  const std::optional<Route> route = any_missing ? cheapest_route(problem) : std::nullopt;
  if (!route || route->score.cost == 0) return std::nullopt;
  const auto address = [&](std::size_t leg) {
    return situation.cluster.nodes[situation.candidates[route->legs[leg].candidate]].address.text();
  };
  std::vector<std::string> missing;
  for (std::size_t i = 1; i < route->legs.size(); ++i) {
    if (problem.hop(route->legs[i - 1].candidate, route->legs[i].candidate).cost == 0) continue;
    missing.push_back(fmt::format("{} cannot reach {}", address(i - 1), address(i)));
  }
  return NoFit{.message =
                   fmt::format("the model fits, but {}. Let the nodes connect to each other, "
                               "or add one that can",
                               fmt::join(missing, ", and "))};
}

}  // namespace

std::variant<Plan, NoFit> plan(const Cluster& cluster, std::span<const NodeCaps> caps,
                               const ModelCost& model, const Workload& workload) {
  return replan(cluster, caps, model, workload, {});
}

std::variant<Plan, NoFit> replan(const Cluster& cluster, std::span<const NodeCaps> caps,
                                 const ModelCost& model, const Workload& workload,
                                 const BytesToLoad& bytes_to_load) {
  check_workload(workload);
  const Cluster settled = with_standbys_promoted(cluster);
  if (std::ranges::count(settled.nodes, NodeRole::active, &Node::role) == 0) {
    const Bytes weights = model.weight_bytes({0, model.layer_count()});
    return NoFit{weights, 0,
                 fmt::format("no node is active to hold the model's {}", format_bytes(weights))};
  }
  check_pins(settled, model.layer_count());
  check_pinned_cuts(settled, model);

  const std::optional<Choice> choice = choose_split(settled, caps, model, workload, bytes_to_load);
  const Workload chosen = batched(workload, choice ? choice->decode_batch : 1);
  const Situation situation(settled, caps, model, chosen);
  if (!choice) {
    const std::optional<NoFit> cut_off = explain_missing_links(situation);
    return cut_off ? *cut_off : explain_no_fit(situation);
  }

  Plan result{.optimality_gap = choice->gap};
  for (const auto& [node, layers] : choice->split) {
    result.stages.push_back(*situation.stage_on(node, layers));
  }
  if (model.requantised_to) result.requantised_to = model.requantised_to->name();
  total_up(result, situation.links, chosen);
  const Scorer scorer(situation, objective_of(settled, workload));
  add_standbys(result, scorer);
  add_unused(result, scorer);
  add_notes(result, situation);
  return result;
}

}  // namespace baton
