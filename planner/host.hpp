#pragma once

#include <span>
#include <vector>

#include "planner/cluster.hpp"
#include "planner/node_caps.hpp"

namespace baton {

inline constexpr int max_gpus = 16;  // that one node drives

// What one node may use: the devices its settings allow, and its share of its machine.
struct Host {
  struct Gpu {
    DeviceCaps caps;
    Bytes budget = 0;  // with unified memory, what it holds comes out of ram_budget too
  };

  DeviceCaps cpu;
  std::vector<Gpu> gpus;  // fastest first; one with unified memory is alone
  bool gpu_only = false;  // no layer may run on the CPU

  int threads = 1;
  Bytes ram_budget = 0;
  Bytes disk_budget = 0;
  bool is_sent_weights = false;  // they all count against that, paged or not
  double disk_bytes_per_second = 0;
  bool disk_rate_assumed = false;
  std::string machine;  // equal for the nodes that share one
  double speed_in_company = 1;

  bool has_unified_gpu() const { return !gpus.empty() && gpus.front().caps.shares_ram; }
};

// The same for one GPU, whichever node and back end reach it.
std::string card_of(const Host& host, const DeviceCaps& gpu);

// One for each node; a draining node's is empty. Throws InputError if a node lacks its device or
// cannot use it.
std::vector<Host> hosts_of(const Cluster& cluster, std::span<const NodeCaps> caps);

}  // namespace baton
