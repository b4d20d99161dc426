#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace baton {

// What a node's `device` setting allows.
struct DeviceChoice {
  std::vector<std::string> gpus;  // DeviceCaps names in the order given; "gpu" is the best one
  bool cpu = false;
  bool best_found = false;  // nothing was asked for

  // Reads "", "cpu", "cuda", "cuda:1+cpu" and the like. Throws InputError.
  static DeviceChoice parse(std::string_view setting);
};

}  // namespace baton
