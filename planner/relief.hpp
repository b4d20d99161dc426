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

  bool linked(std::size_t a, std::size_t b) const { return !cut.contains(std::minmax(a, b)); }

  // True if every stage is usable and linked to the next.
  bool carries(const Plan& plan) const;
};

// Null if the node has none in the plan.
const Stage* stage_of(const Plan& plan, std::size_t node);
const Standby* standby_of(const Plan& plan, std::size_t node);

// The standby and the stage that it backs change places. The plan's totals are left as they were.
void promote(Plan& plan, std::size_t standby_node);

// The plan with the fewest promotions that `available` carries, if there is one. Of a stage's
// standbys, the earlier in the plan is preferred.
std::optional<Plan> relieved(Plan plan, const Availability& available);

}  // namespace baton
