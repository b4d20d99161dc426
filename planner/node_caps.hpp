#pragma once

#include <string>
#include <vector>

#include "base/units.hpp"
#include "planner/kernel.hpp"

namespace baton {

// The pool that a node belongs to.
enum class Phase { unset, prefill, decode };

struct DeviceCaps {
  std::string name;         // as a cluster file names it: "cpu", "cuda:0", "vulkan:1"
  std::string description;  // the maker's name for it
  Bytes free_bytes = 0;
  bool shares_ram = false;  // the CPU, or a GPU with unified memory
  double gflops = 0;
  double memory_bytes_per_second = 0;

  // Why baton cannot run on this device, such as a build without its back end. Then the figures
  // above were not measured. Empty for a usable device.
  std::string unusable;

  // The model's own operations, where they were timed. The two rates above stand in for the rest.
  KernelTimes kernel_times;
  bool was_busy = false;  // other work slowed it while it was measured
  std::string bus_id;     // the same for one card, whichever back end lists it; may be empty
};

// One direction of a network link.
struct LinkCaps {
  double delay_seconds = 0;
  double bytes_per_second = 0;  // 0 if no connection can be made
  bool estimated = false;       // from the links of a sample
};

// One direction between two of a node's devices.
struct DeviceLink {
  std::string from;
  std::string to;
  std::string path;  // such as "one PCIe switch"; empty if unknown
  double bytes_per_second = 0;
};

// What a node can do: measured by its worker, or taken from [node.assume].
struct NodeCaps {
  // Nodes with the same non-empty value are on one machine, and so share its RAM, GPUs and disk.
  // Each of them reports the whole; the planner divides it.
  std::string machine;
  Bytes ram_available_bytes = 0;
  int threads = 0;
  std::vector<DeviceCaps> devices;  // the CPU first
  Bytes disk_free_bytes = 0;
  double disk_bytes_per_second = 0;  // uncached reads; 0 if it could not be measured

  // Bytes of the checkpoint are already on this node's disk, so paging needs no free space.
  bool has_checkpoint = false;
  bool is_sent_weights = false;  // so all of its stage must fit its free disk
  bool assumed = false;

  // By node; empty where not measured.
  std::vector<std::optional<LinkCaps>> links;
  std::optional<double> coordinator_delay_seconds;

  std::vector<DeviceLink> device_links;
  // The share of its CPU's speed that is left while all the workers on its machine compute.
  double speed_in_company = 1;
  Phase phase = Phase::unset;  // as its worker registered it
};

}  // namespace baton
