#pragma once

// Chooses hosts, their order and the cuts between them from tables of numbers. It knows nothing of
// memory or models. docs/search.md has the methods and what they guarantee.

#include <algorithm>
#include <cstddef>
#include <functional>
#include <limits>
#include <optional>
#include <vector>

#include "planner/layer_range.hpp"

namespace baton {

inline constexpr double impossible = std::numeric_limits<double>::infinity();

// What a range on a host, a hop or a whole route comes to. None of it is negative.
struct Score {
  double cost = impossible;  // adds up along a route
  double load = 0;           // the highest counts
  double peak = 0;           // the highest counts, on top of the costs

  friend Score operator+(const Score& a, const Score& b) {
    return {a.cost + b.cost, std::max(a.load, b.load), std::max(a.peak, b.peak)};
  }
};

// What a search minimises.
enum class Goal {
  time,  // max(load, cost + peak)
  load,  // the load, and then the cost
};

inline double value_of(const Score& score, Goal goal) {
  if (score.cost == impossible) return impossible;
  return goal == Goal::load ? score.load : std::max(score.load, score.cost + score.peak);
}

struct Candidate {
  // scores[begin][n - 1] is for the n layers from `begin`. Ranges past a row's end are impossible.
  std::vector<std::vector<Score>> scores;
  std::vector<Score> hops;  // to each other candidate; empty if hops are free
  double end_cost = 0;      // for being first, and again for being last
  bool required = false;
};

// Which orders of the candidates are tried. Those not required may always be left out.
enum class Order {
  any,     // all of them: exact
  given,   // only this one: exact for it
  guided,  // the given one and promising others, with a proven bound on all the rest
};

struct RouteProblem {
  int layers = 0;
  std::vector<Candidate> candidates;
  Order order = Order::given;
  Goal goal = Goal::time;

  Score hop(std::size_t from, std::size_t to) const {
    return candidates[from].hops.empty() ? Score{0} : candidates[from].hops[to];
  }
};

struct Route {
  struct Leg {
    std::size_t candidate;
    LayerRange layers;
  };
  std::vector<Leg> legs;  // cover all the layers, in order
  Score score;
};

// Whether Order::any is quick enough. One pass takes 2^n n L (n + L) steps for n candidates and L
// layers, where Order::given takes n L (n + L).
bool can_try_any_order(std::size_t candidates, int layers);

struct RouteResult {
  std::optional<Route> route;
  double bound = 0;  // no route's value is below this
};

// The route of least value, if that is below `ceiling`. Of equal routes, the exact searches prefer
// earlier candidates in the given order.
RouteResult best_route(const RouteProblem& problem, double ceiling = impossible);

// The least cost, whatever the loads and peaks.
std::optional<Route> cheapest_route(const RouteProblem& problem);

// Of the routes whose value is within `limit`, the one whose legs have the least `toll` in all, if
// that is below `toll_to_beat`. Exact unless there are too many partial routes to keep.
using Toll = std::function<double(const Route::Leg&)>;
std::optional<Route> least_toll_route(const RouteProblem& problem, double limit, const Toll& toll,
                                      double toll_to_beat);

}  // namespace baton
