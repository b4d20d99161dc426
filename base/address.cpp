#include "base/address.hpp"

#include <arpa/inet.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <optional>

#include "base/error.hpp"
#include "base/text.hpp"

namespace baton {
namespace {

constexpr std::size_t max_host_length = 253;  // RFC 1035

std::optional<std::string> canonical_ip(int family, const std::string& text) {
  in6_addr binary{};
  std::array<char, INET6_ADDRSTRLEN> written{};
  if (inet_pton(family, text.c_str(), &binary) != 1) return std::nullopt;
  return inet_ntop(family, &binary, written.data(), written.size());
}

std::string parse_host(std::string_view host, std::string_view address) {
  if (host.starts_with('[') && host.ends_with(']')) {
    host = host.substr(1, host.size() - 2);
    const std::size_t zone = std::min(host.find('%'), host.size());
    if (auto ip = canonical_ip(AF_INET6, std::string(host.substr(0, zone)))) {
      return ip->append(host.substr(zone));
    }
    throw InputError("address '{}': '{}' is not an IPv6 address", address, host);
  }
  if (host.empty()) throw InputError("address '{}' has no host", address);
  if (host.contains("://")) {
    throw InputError("address '{}' is a URL; write HOST:PORT", address);
  }
  if (host.contains(':')) {
    throw InputError("address '{}': write an IPv6 address in brackets, as [::1]:9100", address);
  }
  if (host.find_first_not_of("0123456789.") == std::string_view::npos) {
    if (auto ip = canonical_ip(AF_INET, std::string(host))) return *ip;
    throw InputError("address '{}': '{}' is not an IPv4 address", address, host);
  }
  const auto allowed = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '-' || c == '.' || c == '_';
  };
  if (host.size() > max_host_length || !std::ranges::all_of(host, allowed)) {
    throw InputError("address '{}': '{}' is not a host name", address, host);
  }
  return lower_case(host);
}

Address parse_address(std::string_view text, unsigned lowest_port) {
  text = trim(text);
  if (text.find_first_of(" \t") != std::string_view::npos) {
    throw InputError("address '{}' has a space in it", text);
  }
  const std::size_t colon = text.rfind(':');
  if (colon == std::string_view::npos || text.ends_with(']') || text.ends_with(':')) {
    throw InputError("address '{}' has no port; write HOST:PORT", text);
  }
  std::string host = parse_host(text.substr(0, colon), text);
  const std::string_view digits = text.substr(colon + 1);
  const auto port = parse_number<std::uint16_t>(digits);
  if (!port || *port < lowest_port) {
    throw InputError("address '{}': port '{}' is not between {} and 65535", text, digits,
                     lowest_port);
  }
  return {std::move(host), *port};
}

}  // namespace

Address Address::parse(std::string_view text) { return parse_address(text, 1); }

Address Address::parse_listen(std::string_view text) { return parse_address(text, 0); }

std::string Address::text() const {
  return host.contains(':') ? fmt::format("[{}]:{}", host, port) : fmt::format("{}:{}", host, port);
}

bool Address::is_loopback() const {
  return host == "localhost" || host == "::1" ||
         (host.starts_with("127.") && canonical_ip(AF_INET, host));
}

}  // namespace baton
