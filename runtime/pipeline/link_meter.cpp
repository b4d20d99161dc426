#include "runtime/pipeline/link_meter.hpp"

#include <algorithm>

#include "runtime/pipeline/messages.hpp"

namespace baton {
namespace {

constexpr Seconds reply_timeout{60};
constexpr Bytes ping_bytes = 32 << 10;
constexpr int most_pieces = 128;
constexpr Seconds long_enough{0.02};

Seconds round_trip(Connection& connection, int pieces) {
  const Frame piece = encode(Ping{false, std::vector<std::uint8_t>(ping_bytes)});
  const Instant start = Clock::now();
  for (int i = 0; i < pieces; ++i) connection.send(piece);
  connection.send(encode(Ping{}));
  connection.receive(reply_timeout);
  return Clock::now() - start;
}

}  // namespace

double delay_from_round_trips(std::vector<Seconds> round_trips) {
  std::ranges::sort(round_trips);
  return round_trips[round_trips.size() / 2].count() / 2;
}

LinkCaps measure_link(Network& network, const Address& address) try {
  Connection connection = network.dial(address).get();
  std::vector<Seconds> round_trips(pings_per_link);
  std::ranges::generate(round_trips, [&] { return round_trip(connection, 0); });
  LinkCaps link{delay_from_round_trips(round_trips)};

  // Growing bursts open TCP's window, and keep the test short on a slow link.
  for (int pieces = 2; pieces <= most_pieces; pieces *= 4) {
    const Seconds whole = round_trip(connection, pieces);
    const Seconds on_wire = std::max(whole - Seconds(2 * link.delay_seconds), whole / 10);
    link.bytes_per_second = pieces * ping_bytes / on_wire.count();
    if (on_wire > long_enough + Seconds(8 * link.delay_seconds)) break;
  }
  return link;
} catch (const LinkError&) {
  return {};
}

}  // namespace baton
