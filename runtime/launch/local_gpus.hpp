#pragma once

#include <span>

#include "planner/cluster.hpp"

namespace baton {

// The CUDA devices that this program can use here.
std::vector<std::string> local_gpus();

// If the cluster has one node on this machine, whose devices and layers are left to baton, it gets
// the first of several `gpus`. Each other one gets a node on the ports that follow, and so a
// worker.
void add_node_for_each_gpu(Cluster& cluster, std::span<const std::string> gpus);

}  // namespace baton
