#pragma once

// Measurements as JSON, for the wire and for the cache of them.

#include <nlohmann/json.hpp>

#include "planner/node_caps.hpp"

namespace baton {

inline void to_json(nlohmann::json& out, const TensorType& type) { out = type.name(); }

inline void from_json(const nlohmann::json& in, TensorType& type) {
  type = TensorType::parse(in.get<std::string>());
}

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Kernel, op, type, width, rows, kv_heads, tokens)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(LinkCaps, delay_seconds, bytes_per_second)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(DeviceCaps, name, description, free_bytes, shares_ram, gflops,
                                   memory_bytes_per_second, unusable, kernel_times, was_busy)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(NodeCaps, machine, ram_available_bytes, threads, devices,
                                   disk_free_bytes, disk_bytes_per_second, has_checkpoint)

}  // namespace baton
