#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace baton {

// A range of IPv4 addresses.
struct Subnet {
  std::uint32_t first = 0;
  int prefix_bits = 32;

  // Reads "192.168.1.0/24", or "192.168.1" for the same. Throws InputError, also beyond a /20.
  static Subnet parse(std::string_view text);

  // All but the network's own address and its broadcast address.
  std::vector<std::string> hosts() const;
};

}  // namespace baton
