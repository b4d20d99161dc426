#pragma once

#include <cstddef>
#include <span>

#include "planner/cluster.hpp"
#include "planner/model_cost.hpp"
#include "planner/timing.hpp"

namespace baton {

// What it costs to pass a request's tokens along. It borrows its arguments.
class Links {
 public:
  Links(const Cluster& cluster, std::span<const NodeCaps> caps, const ModelCost& model,
        const Workload& workload)
      : cluster_(cluster), caps_(caps), model_(model), workload_(workload) {}

  // Hidden states from one node's stage to another's: the delay and the time on the wire. Infinite
  // if the two cannot reach each other.
  Timing between(std::size_t from, std::size_t to) const;

  // The time on the wire alone, in which the link can carry nothing else.
  Timing busy_between(std::size_t from, std::size_t to) const;

  // The link as measured, or as the cluster file states it.
  LinkCaps link(std::size_t from, std::size_t to) const;

  // False if its delay is only a guess.
  bool is_known(std::size_t from, std::size_t to) const;

  // The worst delay and the worst rate between any two of them.
  LinkCaps among(std::span<const std::size_t> nodes) const;

  // One all-reduce of a step's hidden states. Infinite if any two cannot reach each other.
  Timing to_sum(std::span<const std::size_t> nodes) const;

  // Token ids between the coordinator and a node, in either direction.
  Timing to_coordinator(std::size_t node) const;

 private:
  const Cluster& cluster_;
  std::span<const NodeCaps> caps_;
  const ModelCost& model_;
  const Workload& workload_;
};

}  // namespace baton
