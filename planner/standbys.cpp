#include "planner/standbys.hpp"

#include <tuple>

#include "planner/route_graph.hpp"
#include "planner/sort_by.hpp"

namespace baton {
namespace {

constexpr std::size_t max_substitutes = 8;

// Whether `node` has links to the stage's neighbours and to the rest of its group.
bool can_stand_in(const Plan& plan, const Situation& situation, std::size_t node,
                  const Stage& stage) {
  const auto is_cut = [&](std::size_t from, std::size_t to) {
    return situation.links.between(from, to).decode == impossible;
  };
  if (!stage.share.is_whole() && situation.cluster.nodes[node].drives_rpc()) return false;
  return std::ranges::none_of(plan.stages, [&](const Stage& other) {
    if (other.rank == stage.rank) return other.node != stage.node && is_cut(node, other.node);
    return stage.share.leads() && other.share.leads() &&
           ((other.rank == stage.rank + 1 && is_cut(other.node, node)) ||
            (other.rank == stage.rank - 1 && is_cut(node, other.node)));
  });
}

// The plan's nodes in order, and then those idle nodes that hold the most.
std::vector<std::size_t> nodes_at_hand(const Plan& plan, const Situation& situation) {
  std::vector<std::size_t> nodes = situation.candidates;
  sort_by(nodes, [&](std::size_t node) {
    const auto place = std::ranges::find(plan.stages, node, &Stage::node) - plan.stages.begin();
    return std::pair(place, -1.0 * situation.stages[node]->least_demand({0, 1}).available);
  });
  nodes.resize(std::min(nodes.size(), plan.stages.size() + max_substitutes));
  return nodes;
}

// For each stage, the objective's value once its node is gone: the best possible on a small
// cluster, and on a large one that of a quick repair in the present order.
std::vector<double> values_without(const Plan& plan, const Scorer& scorer) {
  // A group outlives a member, in a way that the search does not price.
  if (plan.world_size() < std::ssize(plan.stages)) return std::vector<double>(plan.world_size());
  RouteProblem problem =
      scorer.problem(nodes_at_hand(plan, scorer.situation), impossible, Pins::set_aside);
  const double present = scorer.value(split_of(plan));
  const auto repaired = [&] {
    for (const double load : {1.1 * present, 1.5 * present, 3 * present, impossible}) {
      const auto route = cheapest_in_given_order(RouteGraph(problem, {.load = load}));
      if (route) return value_of(route->score, problem.goal);
    }
    return impossible;
  };
  std::vector<double> values;
  for (std::size_t i = 0; i < plan.stages.size(); ++i) {
    Candidate lost{.scores = std::vector<std::vector<Score>>(problem.layers)};
    std::swap(lost, problem.candidates[i]);
    values.push_back(problem.order == Order::any ? best_route(problem).bound : repaired());
    std::swap(lost, problem.candidates[i]);
  }
  return values;
}

}  // namespace

bool add_standby(Plan& plan, const Situation& situation, std::size_t node, const Stage& backed) {
  std::optional<Stage> mirror = situation.mirror_on(node, backed);
  if (!mirror) return false;
  plan.standbys.push_back({std::move(*mirror), backed.address});
  return true;
}

void add_standbys(Plan& plan, const Scorer& scorer) {
  const Situation& situation = scorer.situation;
  for (const Stage& stage : plan.stages) {
    for (const std::size_t node : situation.backed_by[stage.node]) {
      const bool holds = add_standby(plan, situation, node, stage);
      BATON_ASSERT(holds);  // the search allowed no other range
    }
  }
  std::vector<double> losses;
  for (std::size_t node = 0; node < situation.cluster.nodes.size(); ++node) {
    const Node& settings = situation.cluster.nodes[node];
    if (settings.role != NodeRole::standby || settings.standby_for) continue;
    if (losses.empty()) losses = values_without(plan, scorer);
    std::vector<Stage> by_need = plan.stages;
    std::ranges::sort(by_need, std::greater{}, [&](const Stage& stage) {
      const auto standbys = std::ranges::count(plan.standbys, stage.address, &Standby::backs);
      const double loss = losses[rank_of_block(stage.rank, losses.size())];
      return std::tuple(-standbys, loss, stage.weight_bytes, stage.rank);
    });
    for (const Stage& stage : by_need) {
      if (can_stand_in(plan, situation, node, stage) && add_standby(plan, situation, node, stage))
        break;
    }
  }
}

}  // namespace baton
