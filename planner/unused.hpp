#pragma once

#include "planner/objective.hpp"

namespace baton {

// Lists each node that is neither a stage nor a standby, with the reason.
void add_unused(Plan& plan, const Scorer& scorer);

}  // namespace baton
