#pragma once

#include <variant>

#include "planner/cluster.hpp"
#include "planner/model_cost.hpp"
#include "planner/relief.hpp"

namespace baton {

// Plans again for a running cluster as its nodes come and go. Nodes are measured once, so equal
// circumstances give equal answers.
struct Succession {
  Cluster cluster;  // as the user wrote it
  std::vector<NodeCaps> caps;
  ModelCost model;
  Workload workload;

  // The best plan on what is available, or one nearly as good that loads less.
  std::variant<Plan, NoFit> replan(const Plan& before, const Availability& available) const;

  // A plan that is worth moving to: one that the cluster's pins ask for, or one that is clearly
  // better and soon repays its loading. Moving back is then never worth it.
  std::optional<Plan> improvement(const Plan& now, const Availability& available) const;

  // Makes an idle node the standby of the stage that it names, or else of the one that needs it
  // most. False if it can back none.
  bool seat(Plan& plan, std::size_t node, const Availability& available) const;

  // Whether the node is meant for a prefill pool.
  bool prefills(std::size_t node) const;

  // Gives the plan the best prefill pool of the nodes that are available and idle, if they make
  // one. False if the plan's is as it was.
  bool staff_prefill(Plan& plan, const Availability& available) const;

  // Brings a plan's times up to date after a promotion.
  void total_up(Plan& plan) const;

  // Whether a node has the memory to load its next stage while it still runs the present one.
  bool fits_beside(const Stage& present, const Stage& next) const;

  // Takes the figures of a node that was not there at the start.
  void learn(std::size_t node, NodeCaps measured);
};

}  // namespace baton
