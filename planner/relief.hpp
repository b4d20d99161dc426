#pragma once

// Standbys taking their stages' places. It needs the plan alone, and no search.

#include <optional>
#include <set>
#include <vector>

#include "planner/plan.hpp"

namespace baton {

// Which nodes may hold layers, and which of them cannot reach each other.
struct Availability {
  std::vector<bool> usable;                           // by node
  std::set<std::pair<std::size_t, std::size_t>> cut;  // the lower number first

  bool operator==(const Availability&) const = default;
  bool linked(std::size_t a, std::size_t b) const { return !cut.contains(std::minmax(a, b)); }

  // True if every node is usable, and linked to the rest of its group and to the next stage.
  bool carries(std::span<const Stage> stages) const;
  bool carries(const Plan& plan) const { return carries(plan.stages); }

  // Likewise for its prefill pool, if it has one, which must also reach the stages that it feeds.
  bool carries_prefill(const Plan& plan) const;
};

// Null if the node has none in the plan.
const Stage* stage_of(const Plan& plan, std::size_t node);
const Stage* work_of(const Plan& plan, std::size_t node);  // a stage of either pool
const Standby* standby_of(const Plan& plan, std::size_t node);

// The standby and the stage that it backs change places. The plan's totals are left as they were.
void promote(Plan& plan, std::size_t standby_node);

// The plan with the fewest promotions that `available` carries, if there is one. Of a stage's
// standbys, the earlier in the plan is preferred.
std::optional<Plan> relieved(Plan plan, const Availability& available);

}  // namespace baton
