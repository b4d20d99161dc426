#pragma once

#include <vector>

#include "planner/cluster.hpp"

namespace baton {

// The runs of layers that no active node's `layers` covers. Throws InputError if two pins overlap
// or one lies outside the model.
std::vector<LayerRange> unpinned_layers(const Cluster& cluster, int layer_count);

// The active nodes that the planner may give any range. Policy::manual leaves it none.
std::size_t free_node_count(const Cluster& cluster);

}  // namespace baton
