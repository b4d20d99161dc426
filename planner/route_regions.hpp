#pragma once

// On a network with distant regions, prices alone give a weak bound: the relaxation blends routes
// that each stay in one region, and so gets every region's best hosts without paying for a long
// hop. Splitting the routes by the set of regions that they visit closes that loophole.

#include "planner/route_graph.hpp"

namespace baton {

// Two groupings of the candidates by their hops, each numbered from 0. Any grouping gives true
// bounds; a good one gives tight bounds.
struct Geography {
  std::vector<std::size_t> zones;    // as fine as the relaxation can afford
  std::vector<std::size_t> regions;  // far apart, or else only one
};

Geography geography_of(const RouteProblem& problem);

// The routes that visit some regions, all of them and no others.
struct Tour {
  unsigned regions = 0;  // a bit for each
  double crossings = 0;  // what they pay at least for entering each region but the first
  double bound = 0;      // on their cost
};

// Borrows its arguments.
class Tours {
 public:
  Tours(const RouteGraph& graph, std::span<const std::size_t> regions, double cutoff);

  // Every route is in one of these. The lowest bound comes first.
  const std::vector<Tour>& all() const { return tours_; }

  // The tour's candidates, with the hops between its regions eased by what `crossings` charges.
  RouteGraph graph_of(const Tour& tour) const;

 private:
  double entry_cost(unsigned visited, std::size_t region) const;
  double crossings(unsigned visited) const;

  const RouteGraph& graph_;
  std::span<const std::size_t> regions_;
  std::size_t count_;
  std::vector<double> extras_;  // by pair of regions, as RouteGraph::cheapest_hops_in() leaves them
  std::vector<Tour> tours_;
};

}  // namespace baton
