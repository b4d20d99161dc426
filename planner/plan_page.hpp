#pragma once

#include <string>
#include <string_view>

#include "planner/model_cost.hpp"
#include "planner/plan.hpp"

namespace baton {

// A whole HTML document, which loads nothing and has no script. Names in it are only ever text.
std::string plan_page(const ModelCost& model, const Workload& workload, const Plan& plan);

// That document's style sheet.
std::string_view plan_style();

}  // namespace baton
