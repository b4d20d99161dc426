#include "planner/ways_to_fit.hpp"

#include <algorithm>
#include <optional>
#include <utility>

#include "planner/placement.hpp"
#include "planner/pools.hpp"
#include "planner/requantise.hpp"
#include "planner/situation.hpp"

namespace baton {
namespace {

constexpr int least_context = 16;  // a shorter one is no help

struct FitTrial {
  const Cluster& cluster;  // with an active node
  std::span<const NodeCaps> caps;
  const TensorIndex& index;
  const Workload& asked;

  // Whether memory allows any split. That is much quicker to learn than which is best.
  bool has_room(const ModelCost& model, const Workload& workload) const {
    const Situation situation(cluster, caps, model, workload);
    RouteProblem problem = situation.problem([&](std::size_t node, LayerRange layers) {
      return situation.fit(node, layers) ? Score{.cost = 0} : Score{};
    });
    const Order freest = std::exchange(problem.order, Order::given);
    if (cheapest_route(problem)) return true;
    problem.order = freest;
    return freest != Order::given && cheapest_route(problem);
  }

  bool plans(const ModelCost& model, const Workload& workload) const {
    return std::holds_alternative<Plan>(plan(cluster, caps, model, workload));
  }

  // The largest value of a setting, from `least` to below the one asked for, that plans.
  std::optional<int> largest(const ModelCost& model, int Workload::* setting, int least) const {
    const auto with = [&](int value) {
      Cluster changed = cluster;
      changed.default_context = false;
      changed.workload.context = asked.context;
      changed.workload.*setting = value;
      return workload_for(changed, index);
    };
    int too_large = asked.*setting;
    if (least >= too_large || !has_room(model, with(least))) return std::nullopt;
    while (too_large - least > 1) {
      const int middle = least + (too_large - least) / 2;
      (has_room(model, with(middle)) ? least : too_large) = middle;
    }
    return plans(model, with(least)) ? std::optional(least) : std::nullopt;
  }
};

}  // namespace

std::string ways_to_fit(const Cluster& cluster, std::span<const NodeCaps> caps,
                        const TensorIndex& index, const Workload& workload) {
  const Cluster settled = without_pools(with_standbys_promoted(cluster));
  if (!has_active_node(settled)) return "";
  const FitTrial trial{settled, caps, index, workload};
  const ModelCost model = price_model(index, cluster);

  std::string ways;
  if (const auto context = trial.largest(model, &Workload::context, least_context)) {
    ways += fmt::format("\n  context = {}, the largest that fits", *context);
  }
  if (const auto streams = trial.largest(model, &Workload::streams, 1)) {
    ways += fmt::format("\n  streams = {}, the most that fit", *streams);
  }
  for (const char* rung : {"q8_0", "q6_k", "q5_k", "q4_k", "q3_k", "q2_k"}) {
    const ModelCost smaller = price_model(index, cluster, TensorType::parse(rung));
    if (smaller.checkpoint_bytes() == model.checkpoint_bytes()) continue;
    if (!trial.has_room(smaller, workload) || !trial.plans(smaller, workload)) continue;
    ways += fmt::format("\n  precision_ladder = [\"{}\"], the widest that fits ({} of weights)",
                        rung, format_bytes(smaller.weight_bytes({0, smaller.layer_count()})));
    break;
  }
  constexpr std::string_view more_room =
      "add a node, or give them more room (max_ram_gb, reserve_ram_gb)";
  if (ways.empty())
    return fmt::format("\nNo context or precision alone makes it fit: {}", more_room);
  return fmt::format("\nIt fits with any one of these under [placement.objective]:{}\nOr {}", ways,
                     more_room);
}

}  // namespace baton
