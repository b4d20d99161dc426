#include "probe/link_sample.hpp"

#include <doctest/doctest.h>

#include <set>

namespace baton::testing {

TEST_CASE("a small cluster is measured in full, and a large one in part") {
  for (const std::size_t nodes : {1, 2, 8}) {
    const auto pairs = links_to_measure(nodes);
    CHECK(std::set(pairs.begin(), pairs.end()).size() == nodes * (nodes - 1));
  }
  CHECK(links_to_measure(1000).size() <= 12'000);
}

TEST_CASE("a sample of links tells the sites apart, listed together or in turn") {
  constexpr std::size_t nodes = 60;
  for (const std::size_t run : {20, 1}) {
    const auto truth = [&](std::size_t a, std::size_t b) {
      return a / run % 3 == b / run % 3 ? LinkCaps{0.001, 1e9} : LinkCaps{0.05, 1e7};
    };
    LinkMatrix links(nodes, LinkMatrix::value_type(nodes));
    for (const auto& [from, to] : links_to_measure(nodes)) links[from][to] = truth(from, to);
    links[0][1] = LinkCaps{};
    estimate_links(links);
    int wrong = 0;
    for (std::size_t from = 1; from < nodes; ++from) {
      for (std::size_t to = 0; to < nodes; ++to) {
        if (from == to) continue;
        const LinkCaps link = links[from][to].value();
        wrong += link.delay_seconds != truth(from, to).delay_seconds ||
                 link.bytes_per_second != truth(from, to).bytes_per_second;
      }
    }
    CHECK(wrong == 0);
    CHECK(links[0][1]->bytes_per_second == 0);
  }
}

}  // namespace baton::testing
