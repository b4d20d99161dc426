#pragma once

#include "planner/situation.hpp"

namespace baton {

// The cluster once for each way of forming more groups that is worth a search; docs/search.md has
// the rules. If a layer takes `layer_seconds` of a request on some node, as when that pages, a
// group that would spend less on its collectives is worth it.
std::vector<Cluster> groupings_to_try(const Situation& situation, double layer_seconds);

// Tells the user which parts of a group's layers every member holds whole, if any.
void note_whole_parts(Plan& plan, const ModelCost& model);

}  // namespace baton
