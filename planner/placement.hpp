#pragma once

#include <functional>
#include <span>
#include <variant>

#include "planner/cluster.hpp"
#include "planner/model_cost.hpp"
#include "planner/node_caps.hpp"
#include "planner/plan.hpp"
#include "planner/workload.hpp"

namespace baton {

// Chooses the nodes, their order, the cuts and each stage's layout; see docs/search.md. Equal
// inputs give equal plans. `caps` has one entry for each node; a draining node's is not read.
//
// Throws InputError for what no amount of memory would mend: pins that overlap or leave a gap, or
// a device that the node lacks.
std::variant<Plan, NoFit> plan(const Cluster& cluster, std::span<const NodeCaps> caps,
                               const ModelCost& model, const Workload& workload);

// What a node must load to run these layers.
using BytesToLoad = std::function<Bytes(std::size_t node, LayerRange)>;

// Like plan(), but of the plans within 5% of the best it takes the one that loads least.
std::variant<Plan, NoFit> replan(const Cluster& cluster, std::span<const NodeCaps> caps,
                                 const ModelCost& model, const Workload& workload,
                                 const BytesToLoad& bytes_to_load);

// Gives a plan for the decode pool the best prefill pool that the cluster has, or a note.
void add_prefill_pool(Plan& plan, const Cluster& cluster, std::span<const NodeCaps> caps,
                      const ModelCost& model, const Workload& workload,
                      const BytesToLoad& bytes_to_load);

}  // namespace baton
