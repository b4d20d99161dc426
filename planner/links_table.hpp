#pragma once

#include <span>
#include <string>

#include "base/address.hpp"
#include "planner/node_caps.hpp"

namespace baton {

// The links that were measured, after a blank line. Empty if there are none.
std::string links_table(std::span<const Address> addresses, std::span<const NodeCaps> caps);

// Likewise for the links between each node's own devices.
std::string device_links_table(std::span<const Address> addresses, std::span<const NodeCaps> caps);

}  // namespace baton
