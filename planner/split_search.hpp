#pragma once

#include "planner/objective.hpp"
#include "planner/placement.hpp"

namespace baton {

struct Choice {
  Split split;
  int decode_batch = 1;
  double gap = 0;    // Plan::optimality_gap
  double value = 0;  // of the objective
};

// What the cluster's policy and objective ask for, or nothing if no split that fits was found.
// `bytes_to_load` is as for replan(), or empty.
std::optional<Choice> choose_split(const Cluster& cluster, std::span<const NodeCaps> caps,
                                   const ModelCost& model, const Workload& workload,
                                   const BytesToLoad& bytes_to_load);

}  // namespace baton
