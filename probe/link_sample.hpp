#pragma once

#include <cstddef>
#include <optional>
#include <utility>
#include <vector>

#include "planner/node_caps.hpp"

namespace baton {

using NodePair = std::pair<std::size_t, std::size_t>;                  // from, to
using LinkMatrix = std::vector<std::vector<std::optional<LinkCaps>>>;  // [from][to]

// The links to measure among `nodes` nodes: both directions of every pair, up to 8 nodes. Beyond
// that, each node's links to those 1, 2, 3, 4, 8, 16, ... places further on.
std::vector<NodePair> links_to_measure(std::size_t nodes);

// Fills in the links that were not measured. Networks are trees of switches and sites, so a pair is
// taken to be as far apart as the worst step of the best chain of measured links between them.
void estimate_links(LinkMatrix& links);

}  // namespace baton
