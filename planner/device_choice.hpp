#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/address.hpp"

namespace baton {

inline bool is_rpc_device(std::string_view name) { return name.starts_with("rpc:"); }

// One device of a ggml RPC server.
struct RpcDevice {
  Address server;
  unsigned index = 0;

  // Reads "rpc:HOST:PORT" or "rpc:HOST:PORT:INDEX". Throws InputError.
  static RpcDevice parse(std::string_view name);
  std::string name() const;  // with the index
};

// What a node's `device` setting allows.
struct DeviceChoice {
  std::vector<std::string> gpus;  // DeviceCaps names in the order given; "gpu" is the best one
  bool cpu = false;
  bool best_found = false;  // nothing was asked for

  // Reads "", "cpu", "cuda", "cuda:1+cpu" and the like. Throws InputError.
  static DeviceChoice parse(std::string_view setting);

  std::vector<std::string> rpc_devices() const;
};

}  // namespace baton
