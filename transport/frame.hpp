#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "base/units.hpp"

namespace baton {

// Covers the frames and every message inside them.
inline constexpr std::uint16_t protocol_version = 4;

// Holds a micro-batch of 4,096 tokens of the widest known hidden state.
inline constexpr Bytes max_payload_bytes = (Bytes{1} << 28) + megabyte;

namespace frame_kind {
inline constexpr std::uint16_t greeting = 0;
inline constexpr std::uint16_t heartbeat = 1;
inline constexpr std::uint16_t channel_greeting = 2;  // the socket is to become a Channel
inline constexpr std::uint16_t farewell = 3;          // of a process group's rank
inline constexpr std::uint16_t first_user = 16;       // kinds from here on are the caller's
}  // namespace frame_kind

struct Frame {
  std::uint16_t kind = frame_kind::first_user;
  std::uint32_t epoch = 0;  // of the plan the frame belongs to
  std::vector<std::byte> payload;
};

// What precedes each payload, little-endian. The magic and the version keep their place in every
// version, so that any two batons can tell each other which one they speak.
struct FrameHeader {
  std::array<char, 4> magic{'B', 'A', 'T', 'N'};
  std::uint16_t version = protocol_version;
  std::uint16_t kind = 0;
  std::uint32_t epoch = 0;
  std::uint32_t length = 0;

  // Throws Error for a wrong magic or version, or a length above `limit`.
  void check(Bytes limit) const;
};

// Header and payload in one buffer, so that a small frame is one TLS record and one packet.
std::vector<std::byte> encode_frame(const Frame& frame, std::uint16_t version = protocol_version);

}  // namespace baton
