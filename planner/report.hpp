#pragma once

// The planner's results as text. Each string is whole lines, ending in a newline.

#include <span>
#include <string>

#include "planner/model_cost.hpp"
#include "planner/node_caps.hpp"
#include "planner/plan.hpp"
#include "planner/retirement.hpp"

namespace baton {

// Includes ModelCost::notes.
std::string model_summary(const ModelCost& model, const Workload& workload);

// Includes Plan::notes.
std::string plan_table(const Plan& plan);

// The nodes and their layers, as part of a line.
std::string route_summary(std::span<const Stage> stages);

// The plan before, the plan after, and what moves.
std::string retirement_report(const Plan& before, const Retirement& retirement);

// One entry of `caps` for each address.
std::string caps_table(std::span<const Address> addresses, std::span<const NodeCaps> caps);

std::string plan_json(const ModelCost& model, const Workload& workload, const Plan& plan);

}  // namespace baton
