#include "probe/link_sample.hpp"

#include <algorithm>
#include <map>

namespace baton {
namespace {

constexpr std::size_t most_nodes_in_full = 8;

// Joins the nodes into ever larger groups by the measured links, best first, as Kruskal's algorithm
// does. The link that joins two groups is the worst step between any member of one and the other.
void spread(LinkMatrix& links, double LinkCaps::* figure, double sign) {
  std::multimap<double, NodePair> best_first;
  std::vector<std::vector<std::size_t>> members(links.size());
  std::vector<std::size_t> group(links.size());
  for (std::size_t from = 0; from < links.size(); ++from) {
    members[group[from] = from] = {from};
    for (std::size_t to = 0; to < links.size(); ++to) {
      const auto& link = links[from][to];
      if (!link || link->estimated || link->bytes_per_second == 0) continue;
      best_first.emplace(sign * (*link).*figure, NodePair(from, to));
    }
  }
  for (const auto& [signed_value, pair] : best_first) {
    const std::size_t kept = group[pair.first];
    if (kept == group[pair.second]) continue;
    const std::vector<std::size_t> joining = std::move(members[group[pair.second]]);
    for (const std::size_t b : joining) {
      group[b] = kept;
      for (const std::size_t a : members[kept]) {
        for (std::optional<LinkCaps>* link : {&links[a][b], &links[b][a]}) {
          if (!*link) *link = LinkCaps{.estimated = true};
          if ((*link)->estimated) (**link).*figure = sign * signed_value;
        }
      }
    }
    members[kept].append_range(joining);
  }
}

}  // namespace

std::vector<NodePair> links_to_measure(std::size_t nodes) {
  std::vector<NodePair> pairs;
  for (std::size_t step = 1; step < nodes;
       step += nodes <= most_nodes_in_full || step < 4 ? 1 : step) {
    for (std::size_t from = 0; from < nodes; ++from)
      pairs.emplace_back(from, (from + step) % nodes);
  }
  return pairs;
}

void estimate_links(LinkMatrix& links) {
  spread(links, &LinkCaps::delay_seconds, 1);
  spread(links, &LinkCaps::bytes_per_second, -1);
}

}  // namespace baton
