#pragma once

#include <compare>
#include <cstdint>
#include <string>
#include <string_view>

namespace baton {

// Where a node is reached. Parsing is canonical, so two spellings of one address compare equal.
struct Address {
  std::string host;  // a lower-case name, or an IP address without brackets
  std::uint16_t port = 0;

  // Reads "host:port", "1.2.3.4:port" or "[::1]:port", ignoring spaces around it. Looks nothing
  // up. Throws InputError.
  static Address parse(std::string_view text);

  // As parse(), but port 0 is allowed and means any free port.
  static Address parse_listen(std::string_view text);

  std::string text() const;
  bool is_loopback() const;

  auto operator<=>(const Address&) const = default;
};

}  // namespace baton
