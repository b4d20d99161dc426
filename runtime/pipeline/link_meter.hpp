#pragma once

#include "planner/node_caps.hpp"
#include "transport/network.hpp"

namespace baton {

// Times the way to the worker at `address`, through the same TLS and threads that a step crosses.
// The rate is 0 if it cannot be reached.
LinkCaps measure_link(Network& network, const Address& address);

// One way, from the times of several round trips.
double delay_from_round_trips(std::vector<Seconds> round_trips);

inline constexpr int pings_per_link = 7;

}  // namespace baton
