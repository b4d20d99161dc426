#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "planner/cluster.hpp"
#include "planner/node_caps.hpp"

namespace baton {

// What one node may use: the devices its settings allow, and its share of its machine.
struct Host {
  DeviceCaps cpu;
  std::optional<DeviceCaps> gpu;
  bool gpu_only = false;  // no layer may run on the CPU

  Bytes ram_budget = 0;
  Bytes gpu_budget = 0;  // what a GPU with unified memory holds comes out of ram_budget too
  Bytes disk_budget = 0;
  double disk_bytes_per_second = 0;

  bool disk_rate_assumed = false;
  std::vector<std::string> idle_gpus;  // allowed and usable, but a node drives one GPU

  bool has_vram() const { return gpu && !gpu->shares_ram; }
};

// One for each node; a draining node's is empty. Throws InputError if a node lacks its device or
// cannot use it.
std::vector<Host> hosts_of(const Cluster& cluster, std::span<const NodeCaps> caps);

}  // namespace baton
