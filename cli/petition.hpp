#pragma once

#include "planner/cluster.hpp"
#include "runtime/pipeline/messages.hpp"
#include "transport/connection.hpp"

namespace baton::cli {

// Puts a petition to the coordinator of the worker at the other end, and shows its progress. Gives
// the last answer. Throws LinkError if the worker is lost, or `patience` passes without a word.
Answer ask_through(Connection& worker, const Petition& petition, Seconds patience);

// Likewise through whichever of the cluster's workers has a coordinator. Nothing if none has.
// Throws LinkError if all that answer refuse our key or version, as a coordinator may then run.
std::optional<Answer> ask_coordinator(const Cluster& cluster, const Petition& petition);

}  // namespace baton::cli
