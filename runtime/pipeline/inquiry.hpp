#pragma once

// What any holder of the cluster key may ask of a running cluster.

#include "runtime/pipeline/messages.hpp"
#include "transport/network.hpp"

namespace baton {

struct NodeStatus {
  std::string address;
  StageStatus stage;
  std::string trouble;  // why it did not answer

  const char* state_name() const;
};

struct ClusterStatus {
  std::vector<NodeStatus> nodes;  // stages first, in layer order
  std::optional<Answer> coordinator;

  std::string json() const;
};

// A node that has not answered the call within `patience` counts as unreachable.
ClusterStatus ask_status(Network& network, const Cluster& cluster, Seconds patience);

// Puts a petition to the coordinator, through whichever of the cluster's workers has one, and gives
// the last answer. Nothing if none has. Throws LinkError if all that answer refuse our key or
// version, as a coordinator may then run. A stop ends the wait, and not what was asked for.
std::optional<Answer> ask_coordinator(Network& network, const Cluster& cluster,
                                      const Petition& petition, const Progress& progress = {},
                                      const std::stop_token& stop = {});

}  // namespace baton
