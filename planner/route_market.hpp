#pragma once

#include "planner/route_graph.hpp"

namespace baton {

// Suppose that the whole model is paid some rate, shared among the layers by their work, and that
// each host takes the range that profits it most after its cheapest hop in. That gives good prices
// for the hosts at once. It borrows the graph.
class Market {
 public:
  explicit Market(const RouteGraph& graph);

  // Never less than the host could make short of the last layer. Only a required host can make a
  // loss. The last layer is apart because its cost is unlike the others', and only one host gets
  // it.
  double profit(std::size_t host, double rate) const {
    return best_of(inner_[host], rate).profit(rate);
  }
  double profit_as_last(std::size_t host, double rate) const {
    return best_of(last_[host], rate).profit(rate);
  }

  // The rate at which the hosts offer just enough work, or one far above `cutoff` if none does.
  double going_rate(double cutoff) const;

 private:
  struct Offer {
    double work = 0;  // as a share of the model's
    double cost = impossible;

    double profit(double rate) const { return rate * work - cost; }
  };

  static Offer best_of(std::span<const Offer> offers, double rate);
  static std::vector<Offer> take_hull(std::span<Offer> by_work, bool may_idle);

  const RouteGraph& graph_;
  double inner_work_ = 0;

  // By host, the lower convex hulls of its ranges.
  std::vector<std::vector<Offer>> inner_;
  std::vector<std::vector<Offer>> last_;
};

}  // namespace baton
