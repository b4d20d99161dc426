#pragma once

#include "planner/route_graph.hpp"

namespace baton {

// The Lagrangian relaxation of "each host serves once": a route may use a host again and again, but
// pays its price each time. Whatever the prices, the cheapest such route less the sum of all prices
// bounds the cost of every true route from below. Hops are eased. It borrows the graph.
class RoutePrices {
 public:
  // Starts from the Market's prices. `zones` is Geography::zones.
  RoutePrices(const RouteGraph& graph, std::span<const std::size_t> zones, double cutoff);

  // Takes subgradient steps, and stops early once the bound reaches `target`.
  void improve(double target, int steps);

  double bound() const { return bound_; }
  double price(std::size_t candidate) const { return prices_[candidate]; }
  double total() const;

  // The least priced cost of the layers from `cut`, if this candidate runs the first of them.
  double from_entering(std::size_t candidate, int cut) const {
    return entering_[cut * graph_.size + candidate];
  }
  // The same if this candidate ran the layer before them.
  double from_leaving(std::size_t candidate, int cut) const {
    return leaving_[candidate * (graph_.layers + 1) + cut];
  }

 private:
  void solve();
  std::vector<int> uses() const;

  const RouteGraph& graph_;
  std::vector<std::size_t> zones_;
  std::size_t zone_count_ = 0;

  // A hop costs at least its receiver's cheapest hop in, plus its sender's least extra to that
  // zone.
  std::vector<double> cheapest_in_;
  std::vector<double> to_zone_;  // by zone and sender

  std::vector<double> prices_;  // negative only for a required candidate
  std::vector<double> entering_;
  std::vector<double> leaving_;
  double bound_ = 0;
};

}  // namespace baton
