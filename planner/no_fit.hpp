#pragma once

#include "planner/situation.hpp"

namespace baton {

// Says how far the closest split is from fitting, and on which nodes. Throws InputError if no split
// would do, whatever the nodes' memory.
NoFit explain_no_fit(const Situation& situation);

}  // namespace baton
