#include "base/subnet.hpp"

#include <arpa/inet.h>

#include "base/error.hpp"
#include "base/text.hpp"

namespace baton {

Subnet Subnet::parse(std::string_view text) {
  constexpr int fewest_prefix_bits = 20;
  std::string whole(trim(text));
  if (whole.ends_with('.')) whole.pop_back();
  if (!whole.contains('/') && std::ranges::count(whole, '.') == 2) whole += ".0/24";
  const std::vector<std::string_view> parts = split(whole, '/');
  const auto bits = parse_number<int>(parts.back());
  in_addr address{};
  if (parts.size() != 2 || !bits || *bits < 0 || *bits > 32 ||
      ::inet_pton(AF_INET, std::string(parts.front()).c_str(), &address) != 1)
    throw InputError(R"(expected an IPv4 range such as "192.168.1.0/24")");
  if (*bits < fewest_prefix_bits)
    throw InputError("at most a /{} can be searched", fewest_prefix_bits);
  return {ntohl(address.s_addr) & (~std::uint32_t{0} << (32 - *bits)), *bits};
}

std::vector<std::string> Subnet::hosts() const {
  const std::uint32_t size = std::uint32_t{1} << (32 - prefix_bits);
  const std::uint32_t reserved = size > 2 ? 1 : 0;
  std::vector<std::string> all;
  for (std::uint32_t i = reserved; i < size - reserved; ++i) {
    const std::uint32_t host = first + i;
    all.push_back(
        fmt::format("{}.{}.{}.{}", host >> 24, host >> 16 & 255, host >> 8 & 255, host & 255));
  }
  return all;
}

}  // namespace baton
