#pragma once

// Chooses hosts, their order and the cuts between them from tables of numbers. It knows nothing of
// memory or models.

#include <cstddef>
#include <limits>
#include <optional>
#include <vector>

#include "planner/layer_range.hpp"

namespace baton {

inline constexpr double impossible = std::numeric_limits<double>::infinity();

// What it means to give one host one range. A route's costs add up; of its loads the highest
// counts.
struct Score {
  double cost = impossible;
  double load = 0;
};

struct Candidate {
  // scores[begin][n - 1] is for the n layers from `begin`. Ranges past a row's end are impossible.
  std::vector<std::vector<Score>> scores;
  std::vector<double> hop_cost;  // to each other candidate; empty if hops are free
  double end_cost = 0;           // for being first, and again for being last
  bool required = false;
};

// Which orders of the candidates are tried. Under both, those not required may be left out.
enum class Order { any, given };

struct RouteProblem {
  int layers = 0;
  std::vector<Candidate> candidates;
  Order order = Order::given;
};

struct Route {
  struct Leg {
    std::size_t candidate;
    LayerRange layers;
  };
  std::vector<Leg> legs;  // cover all the layers, in order
  double cost = 0;
  double load = 0;
};

// Whether Order::any is quick enough. It takes 2^n n L (n + L) steps for n candidates and L layers,
// where Order::given takes n L (n + L).
bool can_try_any_order(std::size_t candidates, int layers);

// Each of these is exact for the problem's order, and empty if no route is possible. Of equal
// routes they prefer earlier candidates, in the given order.

// The least cost among routes whose load is within the limit.
std::optional<Route> cheapest_route(const RouteProblem& problem, double load_limit = impossible);

// The least load, and then the least cost.
std::optional<Route> lightest_route(const RouteProblem& problem);

// The least max(load, cost / streams), and then the least cost. With both in seconds, that is the
// time between requests when `streams` of them are in flight.
std::optional<Route> shortest_period_route(const RouteProblem& problem, double streams);

}  // namespace baton
