#pragma once

#include <span>

#include "planner/route_search.hpp"

namespace baton {

struct Limits {
  double load = impossible;
  double peak = impossible;
};

// The ranges and hops of a problem that are within some limits, so that only their costs are left
// to consider. It borrows the problem.
class RouteGraph {
 public:
  RouteGraph(const RouteProblem& of_problem, Limits limits);

  const RouteProblem& problem;
  const int layers;
  const std::size_t size;  // candidates

  // The costs of the ranges of 1, 2, ... layers from `begin`.
  std::span<const double> ranges(std::size_t candidate, int begin) const {
    const std::size_t row = candidate * layers + begin;
    return std::span(costs_).subspan(rows_[row], rows_[row + 1] - rows_[row]);
  }
  double hop(std::size_t from, std::size_t to) const { return hops_[from * size + to]; }
  double end_cost(std::size_t candidate) const { return problem.candidates[candidate].end_cost; }
  bool required(std::size_t candidate) const { return problem.candidates[candidate].required; }

  // No route costs more.
  double cost_cap() const { return cost_cap_; }

  Route route_of(std::vector<Route::Leg> legs) const;

 private:
  std::vector<std::size_t> rows_;
  std::vector<double> costs_;
  std::vector<double> hops_;
  double cost_cap_ = 0;
};

// The cheapest route through some of these candidates, in this order.
std::optional<Route> cheapest_in_order(const RouteGraph& graph, std::span<const std::size_t> order);

// The same for all candidates, as the problem lists them.
std::optional<Route> cheapest_in_given_order(const RouteGraph& graph);

// The cheapest route of all, unless it costs more than `cutoff`.
std::optional<Route> cheapest_in_any_order(const RouteGraph& graph, double cutoff);

}  // namespace baton
