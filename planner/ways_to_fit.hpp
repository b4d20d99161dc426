#pragma once

#include <span>
#include <string>

#include "planner/cluster.hpp"

namespace baton {

// For a model that does not fit: the largest context, the most streams and the widest precision
// with which it would, each changed alone. Every suggestion has been planned. The text follows
// NoFit::message, so it starts with a newline and ends without one.
std::string ways_to_fit(const Cluster& cluster, std::span<const NodeCaps> caps,
                        const TensorIndex& index, const Workload& workload);

}  // namespace baton
