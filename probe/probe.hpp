#pragma once

#include <filesystem>

#include "planner/node_caps.hpp"

namespace baton {

struct ProbeOptions {
  int threads = 1;
  std::filesystem::path checkpoint;  // the model's file, or the folder where it would be
  Seconds duration{1.2};             // of the measurements together, for a node without GPUs
  std::filesystem::path root = "/";  // where /proc and /sys are
};

// Measures the machine this runs on.
NodeCaps probe_node(const ProbeOptions& options);

}  // namespace baton
