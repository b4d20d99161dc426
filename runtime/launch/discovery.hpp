#pragma once

#include <functional>

#include "planner/cluster.hpp"
#include "transport/network.hpp"

namespace baton {

// Is told of each host that is left out, and why. It is called on the caller's thread.
using ReportHost = std::function<void(std::string_view host, std::string_view why)>;

// Adds a node with [discover]'s settings, unless there is one at that address. Gives either.
Node& add_discovered(Cluster& cluster, const Address& address);

// Adds a node for each of `ssh_hosts` that is not listed. It contacts none.
void add_ssh_hosts(Cluster& cluster, const ReportHost& report);

// Adds the workers in the `subnet` that hold our key. A worker that is there under several
// addresses becomes one node, with the settings of the first and the address that is clearly the
// fastest.
void find_workers(Cluster& cluster, Network& network, const ReportHost& report);

}  // namespace baton
