// A frame as a peer sends it: the header, and then the message inside.

#include <cstring>
#include <stdexcept>
#include <utility>

#include "base/error.hpp"
#include "runtime/pipeline/messages.hpp"
#include "tests/fuzz/target.hpp"

namespace baton::fuzz {
namespace {

std::string on_the_wire(const Frame& frame) {
  const std::vector<std::byte> bytes = encode_frame(frame);
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

template <std::size_t... Kinds>
std::vector<std::string> defaults_of(std::index_sequence<Kinds...> /*kinds*/) {
  return {on_the_wire(encode(Message(std::in_place_index<Kinds>)))...};
}

// The peer's own bytes may differ from ours in spacing and the like, so ours are compared.
void check_round_trip(const Message& message, std::uint32_t epoch) {
  try {
    const Frame first = encode(message, epoch);
    BATON_ASSERT(on_the_wire(encode(decode(first), epoch)) == on_the_wire(first));
  } catch (const Error& error) {
    throw std::logic_error(fmt::format("an accepted message cannot be sent on: {}", error.what()));
  }
}

}  // namespace

std::vector<std::string> seeds() {
  auto all = defaults_of(std::make_index_sequence<std::variant_size_v<Message>>());
  // These have defaults that are refused, or that leave most of their fields out.
  const Address peer{"::1", 9100};
  for (const Message& message :
       {Message(Load{1, {{0, 4}, StageRole::first, {}, {"cpu"}}, {}, 0, {1}, 9, 9, {{"cuda", 9}}}),
        Message(MoveCache{1, {}, 2, 3, 4, {0, 4}, {0}}), Message(Connect{1, {}, peer}),
        Message(MeasureLink{peer}), Message(CachePiece{1, 0, 2, 3, {4}, {{{std::byte{5}}}}}),
        Message(Holding{1, 0, {2}, {{1}}}), Message(Probe{.kernels = {{}}}),
        Message(NodeCaps{.devices = {{.kernel_times = {{Kernel{}, 1}}}}})}) {
    all.push_back(on_the_wire(encode(message)));
  }
  return all;
}

void consume(std::string_view input) {
  FrameHeader header;
  if (input.size() < sizeof header) throw Error("no header");
  std::memcpy(&header, input.data(), sizeof header);
  header.check(max_payload_bytes);
  // All the rest is the payload, or nearly every insertion would be lost to a stale length.
  const auto payload = std::as_bytes(std::span(input)).subspan(sizeof header);
  check_round_trip(decode({header.kind, header.epoch, {payload.begin(), payload.end()}}),
                   header.epoch);
}

}  // namespace baton::fuzz
