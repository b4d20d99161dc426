#pragma once

#include <filesystem>

#include "planner/node_caps.hpp"

namespace baton {

struct ProbeOptions {
  int threads = 1;
  std::filesystem::path checkpoint;  // the model's file, or the folder where it would be
  std::vector<Kernel> kernels;       // to time on each device, besides the two standard ones
  Seconds duration{1.8};  // of the timings together, without GPUs; 0 only looks at what is free
  std::filesystem::path root = "/";  // where /proc and /sys are
};

// Measures the machine this runs on.
NodeCaps probe_node(const ProbeOptions& options);

// Measures a device that add_rpc_devices() has added. Throws Error.
DeviceCaps probe_rpc_device(const std::string& name, const ProbeOptions& options);

}  // namespace baton
