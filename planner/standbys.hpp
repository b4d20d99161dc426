#pragma once

#include "planner/objective.hpp"

namespace baton {

// False if the node cannot hold the stage's layers.
bool add_standby(Plan& plan, const Situation& situation, std::size_t node, const Stage& backed);

// Gives each standby the stage it names, or else the one that is costliest to lose.
void add_standbys(Plan& plan, const Scorer& scorer);

}  // namespace baton
