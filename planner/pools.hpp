#pragma once

// Nodes that do prefill apart from those that decode.

#include "planner/links.hpp"
#include "planner/plan.hpp"

namespace baton {

// Prefill or decode. A node without a phase decodes, unless the others that have one all do.
std::vector<Phase> pools_of(const Cluster& cluster);

// The cluster for planning one pool's pipeline.
Cluster only_pool(Cluster cluster, Phase pool);

// Whether each has an active node.
bool has_both_pools(const Cluster& cluster);

// The cluster in which every node does both. Pins go if both pools have active nodes.
Cluster without_pools(Cluster cluster);

// Whether these two nodes' layers meet, so that a cache goes from one to the other.
inline bool feeds(const Stage& prefill, const Stage& decode) {
  return !prefill.layers.overlap(decode.layers).empty();
}

// Makes `prefill` the prefill pool of `plan`, or adds a note if its caches could not get there.
void attach_prefill(Plan& plan, Plan prefill, const Links& links, const Workload& workload);

}  // namespace baton
