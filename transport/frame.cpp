#include "transport/frame.hpp"

#include <bit>

#include "base/error.hpp"

namespace baton {

static_assert(std::endian::native == std::endian::little && sizeof(FrameHeader) == 16);

void FrameHeader::check(Bytes limit) const {
  if (magic != FrameHeader{}.magic) throw Error("sent something that is not a baton frame");
  if (version != protocol_version) {
    throw Error("speaks protocol version {}, and this baton speaks version {}", version,
                protocol_version);
  }
  if (length > limit) throw Error("announced a frame of {} bytes; the limit is {}", length, limit);
}

std::vector<std::byte> encode_frame(const Frame& frame, std::uint16_t version) {
  if (frame.payload.size() > max_payload_bytes) {
    throw Error("a message of {} bytes is above the limit of {}", frame.payload.size(),
                max_payload_bytes);
  }
  const FrameHeader header{.version = version,
                           .kind = frame.kind,
                           .epoch = frame.epoch,
                           .length = static_cast<std::uint32_t>(frame.payload.size())};
  const auto head = std::as_bytes(std::span(&header, 1));
  std::vector<std::byte> bytes;
  bytes.reserve(head.size() + frame.payload.size());
  bytes.assign_range(head);
  bytes.append_range(frame.payload);
  return bytes;
}

}  // namespace baton
