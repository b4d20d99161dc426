#pragma once

#include <optional>
#include <span>
#include <variant>
#include <vector>

#include "planner/placement.hpp"

namespace baton {

// Layers that a node must load because it did not hold them before.
struct Move {
  Address to;
  Address from;  // the stage that ran them
  LayerRange layers;
  Bytes bytes = 0;  // of weights
};

struct Retirement {
  Address retired;
  std::optional<Address> promoted;  // the standby that took its stage
  std::vector<Move> moves;
  Plan plan;        // afterwards
  Cluster cluster;  // afterwards: the same nodes, the retired one draining
};

// What follows `before` when a node leaves. Its standby takes its stage and nothing else changes;
// without one, replan() moves the fewest bytes. Throws InputError if no node has that address.
std::variant<Retirement, NoFit> retire(const Cluster& cluster, std::span<const NodeCaps> caps,
                                       const ModelCost& model, const Workload& workload,
                                       const Plan& before, const Address& address);

// Replans a cluster whose lost nodes are draining, moving few bytes. Pins that leave a gap are set
// aside in `cluster`, and so are all pins, groups and standbys' roles if nothing fits otherwise.
std::variant<Plan, NoFit> plan_for_survivors(Cluster& cluster, std::span<const NodeCaps> caps,
                                             const ModelCost& model, const Workload& workload,
                                             const Plan& before);

// Counts the weights that a node did not hold under `before`. It borrows the model.
BytesToLoad bytes_to_load(const Plan& before, const ModelCost& model, std::size_t nodes);

// Likewise, for a stage that has been laid out, and so has its share.
Bytes bytes_to_load(const Plan& before, const ModelCost& model, const Stage& stage);

// Pins were written for a whole pool. They go if the rest of it could not cover the model with
// them.
bool release_pins_if_needed(Cluster& cluster, int layer_count);

// The cluster to plan when a node is gone and there is no earlier plan to start from.
Cluster without_node(Cluster cluster, std::size_t node, int layer_count);

}  // namespace baton
