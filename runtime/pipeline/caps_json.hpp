#pragma once

// Measurements as JSON, for the wire and for the cache of them.

#include "planner/node_caps.hpp"
#include "runtime/pipeline/json_record.hpp"

namespace baton {

inline void to_json(nlohmann::json& out, const TensorType& type) { out = type.name(); }

inline void from_json(const nlohmann::json& in, TensorType& type) {
  type = TensorType::parse(in.get<std::string>());
}

BATON_JSON_RECORD(Kernel, op, type, width, rows, kv_heads, tokens)
BATON_JSON_RECORD(LinkCaps, delay_seconds, bytes_per_second)
BATON_JSON_RECORD(DeviceCaps, name, description, free_bytes, shares_ram, gflops,
                  memory_bytes_per_second, unusable, kernel_times, was_busy, bus_id)
BATON_JSON_RECORD(DeviceLink, from, to, path, bytes_per_second)
BATON_JSON_RECORD(NodeCaps, machine, ram_available_bytes, threads, devices, disk_free_bytes,
                  disk_bytes_per_second, has_checkpoint, is_sent_weights, device_links)

}  // namespace baton
