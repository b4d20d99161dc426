#pragma once

#include <vector>

#include "planner/model_cost.hpp"

namespace baton {

// The runs of layers that no active node's `layers` covers. Throws InputError if two pins overlap
// or one lies outside the model.
std::vector<LayerRange> unpinned_layers(const Cluster& cluster, int layer_count);

// For each cut, from 0 to the model's end: a layer after it that reads the cache of one before it.
// Stages may meet only where there is none.
std::vector<std::optional<int>> readers_across_cuts(const ModelCost& model);

// Throws InputError if an active node's `layers`, which lie within the model, make such a cut.
void check_pinned_cuts(const Cluster& cluster, const ModelCost& model);

// The active nodes, or groups, that the planner may give any range. Policy::manual leaves it none.
std::size_t free_node_count(const Cluster& cluster);

}  // namespace baton
