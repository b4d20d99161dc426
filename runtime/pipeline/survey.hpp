#pragma once

#include "planner/model_cost.hpp"
#include "planner/plan.hpp"
#include "runtime/pipeline/cluster_probe.hpp"

namespace baton {

// A model priced, a fleet measured for it, and the plan that follows. If the model does not fit as
// it is stored, `model` is on the first rung of the cluster's precision_ladder that does.
struct Survey {
  Survey(Fleet& fleet, const TensorIndex& index, const Workload& of_workload,
         const ClusterProbeOptions& options = {});

  // Throws Error, with the shortfall and the ways out, if nothing fits.
  Plan plan() const;

  Cluster cluster;
  Workload workload;
  ModelCost model;
  std::vector<NodeCaps> caps;
  std::variant<Plan, NoFit> outcome;
  Seconds age_of_figures{0};
};

}  // namespace baton
