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

  // Some of a whole graph's candidates, numbered afresh.
  struct Member {
    std::size_t candidate;
    std::size_t region = 0;
    double easing = 0;  // of hops into it from another region
  };
  RouteGraph(const RouteGraph& whole, std::vector<Member> members);

  const RouteProblem& problem;
  const int layers;
  const std::size_t size;  // hosts

  // The costs of the ranges of 1, 2, ... layers from `begin`.
  std::span<const double> ranges(std::size_t host, int begin) const {
    const std::size_t row = host * layers + begin;
    return std::span(costs_).subspan(rows_[row], rows_[row + 1] - rows_[row]);
  }
  double hop(std::size_t from, std::size_t to) const { return hops_[from * size + to]; }
  double eased_hop(std::size_t from, std::size_t to) const {
    return hop(from, to) - (members_[from].region == members_[to].region ? 0 : members_[to].easing);
  }
  std::size_t candidate(std::size_t host) const { return members_[host].candidate; }
  double end_cost(std::size_t host) const { return problem.candidates[candidate(host)].end_cost; }
  bool required(std::size_t host) const { return problem.candidates[candidate(host)].required; }

  // For each host, eased; 0 for one that nothing reaches.
  std::vector<double> cheapest_hops_in() const;

  // No route costs more.
  double cost_cap() const { return cost_cap_; }

  // Takes legs by host, and gives them by the problem's candidate.
  Route route_of(std::vector<Route::Leg> legs) const;

 private:
  std::vector<Member> members_;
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
