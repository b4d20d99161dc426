#include "planner/placement.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <tuple>

#include "planner/no_fit.hpp"
#include "planner/pins.hpp"
#include "planner/situation.hpp"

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

// `score` rates a node's best layout for each range that it and its standbys can hold.
template <typename ScoreLayout>
RouteProblem fitting_problem(const Situation& situation, ScoreLayout score) {
  return situation.problem([&](std::size_t node, LayerRange layers) {
    const auto holds = [&](std::size_t standby) {
      return situation.stages[standby]->best_layout(layers).has_value();
    };
    const std::optional<Layout> layout = situation.stages[node]->best_layout(layers);
    if (!layout || !std::ranges::all_of(situation.backed_by[node], holds)) return Score{};
    return score(*situation.stages[node], *layout);
  });
}

Objective objective_of(const Situation& situation) {
  return situation.cluster.optimize.value_or(
      situation.workload.streams == 1 ? Objective::latency : Objective::throughput);
}

std::optional<Route> optimal_route(const Situation& situation) {
  const Workload& workload = situation.workload;
  const Objective objective = objective_of(situation);
  RouteProblem problem =
      fitting_problem(situation, [&](const StageModel& stage, const Layout& layout) {
        const double seconds = stage.time(layout).request(workload);
        return Score{seconds, objective == Objective::memory ? stage.fill(layout) : seconds};
      });
  for (std::size_t i = 0; i < problem.candidates.size(); ++i) {
    const std::size_t node = situation.candidates[i];
    problem.candidates[i].end_cost = situation.links.to_coordinator(node).request(workload);
    for (const std::size_t next : situation.candidates) {
      problem.candidates[i].hop_cost.push_back(
          situation.links.between(node, next).request(workload));
    }
  }
  if (objective == Objective::latency) return cheapest_route(problem);
  if (objective == Objective::memory) return lightest_route(problem);
  return shortest_period_route(problem, workload.streams);
}

// Evens out fill or time. It gives up the file's order only to use every node, and gives up nodes
// only to fit at all.
std::optional<Route> balanced_route(const Situation& situation) {
  const bool by_fill = situation.cluster.policy == Policy::ram_balanced;
  RouteProblem problem =
      fitting_problem(situation, [&](const StageModel& stage, const Layout& layout) {
        const double load =
            by_fill ? stage.fill(layout) : stage.time(layout).request(situation.workload);
        // Summed, this is least when the stages below the highest load are level too.
        return Score{load * layout.layers.size(), load};
      });
  const Order freest = problem.order;
  for (const bool everyone : {true, false}) {
    for (std::size_t i = 0; i < problem.candidates.size(); ++i) {
      problem.candidates[i].required = everyone || situation.needs_stage(situation.candidates[i]);
    }
    problem.order = Order::given;
    if (auto route = lightest_route(problem)) return route;
    if (freest == Order::given) continue;
    problem.order = freest;
    if (auto route = lightest_route(problem)) return route;
  }
  return std::nullopt;
}

std::optional<Stage> stage_on(const Situation& situation, std::size_t node, LayerRange layers) {
  const std::optional<Layout> layout = situation.stages[node]->best_layout(layers);
  if (!layout) return std::nullopt;
  Stage stage = situation.stages[node]->describe(*layout);
  stage.node = node;
  stage.address = situation.cluster.nodes[node].address;
  return stage;
}

// Adds `node` as a standby for `backed` if it can hold that stage.
bool add_standby(Plan& plan, const Situation& situation, std::size_t node, const Stage& backed) {
  std::optional<Stage> mirror = stage_on(situation, node, backed.layers);
  if (!mirror) return false;
  mirror->rank = backed.rank;
  plan.standbys.push_back({std::move(*mirror), backed.address});
  return true;
}

// A standby that names no node backs the stage with the most weights to load again, among those
// with the fewest standbys so far.
void add_standbys(Plan& plan, const Situation& situation) {
  for (const Stage& stage : plan.stages) {
    for (const std::size_t node : situation.backed_by[stage.node]) {
      const bool holds = add_standby(plan, situation, node, stage);
      BATON_ASSERT(holds);  // the search allowed no other range
    }
  }
  for (std::size_t node = 0; node < situation.cluster.nodes.size(); ++node) {
    const Node& settings = situation.cluster.nodes[node];
    if (settings.role != NodeRole::standby || settings.standby_for) continue;
    std::vector<Stage> by_need = plan.stages;
    std::ranges::sort(by_need, std::greater{}, [&](const Stage& stage) {
      const auto standbys = std::ranges::count(plan.standbys, stage.address, &Standby::backs);
      return std::tuple(-standbys, stage.weight_bytes, stage.rank);
    });
    for (const Stage& stage : by_need) {
      if (add_standby(plan, situation, node, stage)) break;
    }
  }
}

std::string why_unused(const Situation& situation, std::size_t node) {
  const Cluster& cluster = situation.cluster;
  if (cluster.nodes[node].role == NodeRole::draining) return "draining";
  if (cluster.nodes[node].role == NodeRole::standby) return "a standby too small for any stage";
  if (cluster.policy == Policy::manual) return "it has no `layers`, and the policy is manual";

  bool any_layer_is_free = false;
  bool holds_a_layer = false;
  for (const LayerRange gap : unpinned_layers(cluster, situation.model.layer_count())) {
    any_layer_is_free = true;
    for (int layer = gap.begin; layer < gap.end && !holds_a_layer; ++layer) {
      holds_a_layer = situation.stages[node]->best_layout({layer, layer + 1}).has_value();
    }
  }
  if (!any_layer_is_free) return "every layer is pinned to another node";
  if (!holds_a_layer) {
    return fmt::format("its {} of RAM cannot hold one layer",
                       format_bytes(situation.hosts[node].ram_budget));
  }
  if (cluster.policy != Policy::automatic) return "no split that fits has a stage for every node";
  if (objective_of(situation) == Objective::memory) return "it would not relieve the fullest node";
  return "using it would not be faster";
}

void add_unused(Plan& plan, const Situation& situation) {
  std::vector<bool> used(situation.cluster.nodes.size());
  for (const Stage& stage : plan.stages) used[stage.node] = true;
  for (const Standby& standby : plan.standbys) used[standby.stage.node] = true;
  for (std::size_t node = 0; node < used.size(); ++node) {
    if (used[node]) continue;
    plan.unused.push_back({situation.cluster.nodes[node].address, why_unused(situation, node)});
  }
}

void add_notes(Plan& plan, const Situation& situation) {
  for (const Stage& stage : plan.stages) {
    const Host& host = situation.hosts[stage.node];
    if (host.disk_rate_assumed && stage.paged_bytes > 0) {
      plan.notes.push_back(fmt::format("the disk of {} is assumed to read {}/s",
                                       stage.address.text(),
                                       format_bytes(host.disk_bytes_per_second)));
    }
  }
  if (situation.cluster.policy != Policy::automatic) return;
  if (!can_try_any_order(situation.candidates.size(), situation.model.layer_count())) {
    plan.notes.emplace_back("with this many nodes, the stages keep the file's order");
  }
  if (objective_of(situation) == Objective::throughput && situation.workload.streams == 1 &&
      situation.candidates.size() > 1) {
    plan.notes.emplace_back(
        "one stream keeps one stage busy at a time; set streams to plan for more");
  }
}

}  // namespace

std::variant<Plan, NoFit> plan(const Cluster& cluster, std::span<const NodeCaps> caps,
                               const ModelCost& model, const Workload& workload) {
  check_workload(workload);
  const Cluster settled = with_standbys_promoted(cluster);
  if (std::ranges::count(settled.nodes, NodeRole::active, &Node::role) == 0) {
    const Bytes weights = model.weight_bytes({0, model.layer_count()});
    return NoFit{weights, 0,
                 fmt::format("no node is active to hold the model's {}", format_bytes(weights))};
  }
  check_pins(settled, model.layer_count());

  const Situation situation(settled, caps, model, workload);
  const std::optional<Route> route =
      settled.policy == Policy::automatic ? optimal_route(situation) : balanced_route(situation);
  if (!route) return explain_no_fit(situation);

  Plan result;
  for (const Route::Leg& leg : route->legs) {
    result.stages.push_back(*stage_on(situation, situation.candidates[leg.candidate], leg.layers));
  }
  total_up(result, situation.links, workload);
  add_standbys(result, situation);
  add_unused(result, situation);
  add_notes(result, situation);
  return result;
}

}  // namespace baton
