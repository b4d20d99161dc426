#include "base/address.hpp"

#include "tests/support/mentions.hpp"

namespace baton::testing {

TEST_CASE("spellings of one address are equal") {
  CHECK(Address::parse(" Desk.Local:9100\t") == Address::parse("desk.local:9100"));
  CHECK(Address::parse("[0:0:0:0:0:0:0:1]:80").text() == "[::1]:80");
  CHECK(Address::parse("[fe80::1%eth0]:80").host == "fe80::1%eth0");
  CHECK(Address::parse_listen("127.0.0.1:0").port == 0);
}

TEST_CASE("only loopback addresses count as loopback") {
  for (const char* text : {"127.0.0.1:1", "127.9.9.9:1", "[::1]:1", "LOCALHOST:1"}) {
    CHECK(Address::parse(text).is_loopback());
  }
  for (const char* text : {"127.example.org:1", "0.0.0.0:1", "[::]:1"}) {
    CHECK_FALSE(Address::parse(text).is_loopback());
  }
}

TEST_CASE("a bad address is refused with its cause") {
  const std::pair<const char*, const char*> cases[] = {
      {"desk", "no port"},         {"desk:", "no port"},          {"[::1]", "no port"},
      {":80", "no host"},          {"desk:0", "between 1 and"},   {"desk:65536", "'65536'"},
      {"desk:-1", "'-1'"},         {"desk:80x", "'80x'"},         {"desk: 80", "space"},
      {"::1:80", "brackets"},      {"[::g]:80", "not an IPv6"},   {"1.2.3.256:80", "not an IPv4"},
      {"http://desk:80", "a URL"}, {"de$k:80", "not a host name"}};
  for (const auto& bad : cases) check_refuses([&] { Address::parse(bad.first); }, {bad.second});
}

}  // namespace baton::testing
