#pragma once

// What a worker and its RPC driver say to each other. They are one program, so it has no version.

#include <nlohmann/json.hpp>

#include "transport/connection.hpp"
#include "transport/payload.hpp"

namespace baton {

inline constexpr const char* driver_label = "driver";

// A request, an answer, or what the driver wants meanwhile.
struct DriverCall {
  std::string what;  // the method, or "done", "failed", "progress" or "require"
  nlohmann::json fields;
  std::vector<std::byte> bytes;

  Frame frame() const {
    PayloadWriter out;
    out.put_array<std::uint8_t>(nlohmann::json::to_cbor(nlohmann::json::array({what, fields})));
    out.put_array<std::byte>(bytes);
    return {.payload = out.take()};
  }

  static DriverCall from(const Frame& frame) {
    PayloadReader in(frame.payload);
    const auto head = nlohmann::json::from_cbor(in.get_array<std::uint8_t>());
    return {head.at(0), head.at(1), in.get_array<std::byte>()};
  }
};

}  // namespace baton
