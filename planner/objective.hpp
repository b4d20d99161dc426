#pragma once

#include "planner/situation.hpp"

namespace baton {

Objective objective_of(const Cluster& cluster, const Workload& workload);

// The values of Workload::decode_batch worth trying, largest first: the streams, halved again and
// again down to 1.
std::vector<int> decode_batches(const Workload& workload);

// The workload with that many streams in a step, each of which needs its logits.
Workload batched(Workload workload, int decode_batch);

// Stages in layer order. Here a leg's candidate is a node's place in the cluster.
using Split = std::vector<Route::Leg>;

Split split_of(const Plan& plan);

// Turns an objective into scores; docs/search.md has the formulas. It borrows the situation.
class Scorer {
 public:
  Scorer(const Situation& of_situation, Objective objective)
      : situation(of_situation), objective_(objective) {}

  const Situation& situation;

  Goal goal() const { return objective_ == Objective::memory ? Goal::load : Goal::time; }

  // Impossible unless the node and the standbys that name it can hold the layers. It is also
  // impossible if this range and every longer one rule out a value within `ceiling`.
  Score stage(std::size_t node, LayerRange layers, double ceiling = impossible) const;
  Score hop(std::size_t from, std::size_t to) const;
  double end_cost(std::size_t node) const;

  // All of a split's hops, with those from and to the coordinator.
  Score hops(const Split& split) const;
  double value(const Split& split) const;

  // Situation::problem() over these nodes, with the hops between them.
  RouteProblem problem(std::span<const std::size_t> nodes, double ceiling = impossible,
                       Pins pins = Pins::kept) const;

 private:
  Score busy_for(Timing busy, Timing delay) const;

  Objective objective_;
};

}  // namespace baton
