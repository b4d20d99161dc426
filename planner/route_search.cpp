#include "planner/route_search.hpp"

#include <cmath>

#include "planner/route_beam.hpp"
#include "planner/route_regions.hpp"

namespace baton {
namespace {

constexpr double tie = 1e-10;    // values closer than this share count as equal
constexpr double close = 0.01;   // a guided search stops refining at this share
constexpr int max_targets = 14;  // that a guided search tries
constexpr int max_rounds = 6;    // of peak limits for each
constexpr int price_steps = 30;  // for each tour
constexpr int shakes = 300;
constexpr int max_descents = 4;              // last targets, each just below the best
constexpr std::size_t min_tour_hosts = 200;  // that a round may look at, over all its tours

// Finds the least value by asking, of one target after another, whether any route meets it.
class Minimiser {
 public:
  Minimiser(const RouteProblem& problem, Order order, double ceiling)
      : problem_(problem), order_(order), exact_(order != Order::guided), upper_(ceiling) {
    if (!exact_) geography_ = geography_of(problem);
  }

  std::optional<Route> any_route() {
    cheapest({}, impossible);
    if (!exact_ && !best_) offer(cheapest_in_given_order(RouteGraph(problem_, {})));
    if (!exact_ && !best_ && known_floor({}) != impossible) {
      offer(least_toll_route(problem_, impossible, [](const Route::Leg&) { return 0; }, 1));
    }
    return best_;
  }

  RouteResult run() {
    if (upper_ == impossible && !any_route()) return {std::nullopt, exact_ ? impossible : 0};
    const double bound = exact_ ? close_exactly() : close_roughly();
    return {best_, std::min(bound, upper_)};
  }

 private:
  enum class Verdict { met, refuted, open };

  // No route within these limits costs less.
  struct Floor {
    Limits limits;
    double cost;
  };

  // Halving closes in quickly, but only a refuted target just below the best proves it the best.
  double close_exactly() {
    double lower = known_lower();
    for (bool halve = false; upper_ * (1 - tie) > lower;) {
      const double target = halve ? (lower + upper_) / 2 : upper_ * (1 - tie);
      const bool met = decide(target) == Verdict::met;
      if (!met) lower = target;
      halve = met || (halve && upper_ > 1.02 * lower);
    }
    return upper_;
  }

  // Open targets may lie between the refuted and the met, so there are two intervals to halve.
  double close_roughly() {
    double lower = known_lower();
    double lowest_open = impossible;
    double highest_missed = lower;
    for (int i = 0; i < max_targets && upper_ > (1 + 2 * close) * lower; ++i) {
      if (highest_missed >= upper_) highest_missed = lower;
      const double top = std::min(lowest_open, upper_);
      if (std::max(upper_ - highest_missed, top - lower) <= close * upper_) break;
      double target = upper_ - highest_missed >= top - lower ? (highest_missed + upper_) / 2
                                                             : (lower + top) / 2;
      if (i == 0 && !best_) target = upper_ * (1 - tie);
      const Verdict verdict = decide(target);
      if (verdict == Verdict::refuted) lower = target;
      if (verdict == Verdict::open) lowest_open = std::min(lowest_open, target);
      if (verdict != Verdict::met) highest_missed = std::max(highest_missed, target);
    }
    for (int i = 0; i < max_descents && best_ && decide(upper_ * (1 - tie)) == Verdict::met;) ++i;
    if (best_) {
      const RouteGraph graph(problem_, {.load = upper_, .peak = best_->score.peak});
      offer(shaken(graph, *best_, shakes));
    }
    return lower;
  }

  double known_lower() const { return problem_.goal == Goal::time ? known_floor({}) : 0; }

  double known_floor(Limits limits) const {
    double cost = 0;
    for (const Floor& floor : floors_) {
      if (floor.limits.load >= limits.load && floor.limits.peak >= limits.peak) {
        cost = std::max(cost, floor.cost);
      }
    }
    return cost;
  }

  // A route that meets the target has a peak of at most the target less the least cost. Limiting
  // the peak so raises the least cost, which lowers the limit again, until a route meets the target
  // or none is left.
  Verdict decide(double target) {
    Limits limits{.load = target};
    if (problem_.goal == Goal::load) {
      const double cost = cheapest(limits, impossible);
      if (upper_ <= target) return Verdict::met;
      return cost == impossible ? Verdict::refuted : Verdict::open;
    }
    for (int round = 0;; ++round) {
      const double room = target - known_floor(limits);
      if (room < 0) return Verdict::refuted;
      // In an exact search only rounding can stall the limit, so the target is as good as refuted.
      if (exact_ && room >= limits.peak) return Verdict::refuted;
      if (!exact_ && (round == max_rounds || room > limits.peak - 0.002 * target)) {
        return Verdict::open;
      }
      limits.peak = room;
      cheapest(limits, target);
      if (upper_ <= target) return Verdict::met;
    }
  }

  // Looks for the cheapest route within the limits, and returns a lower bound on its cost.
  double cheapest(Limits limits, double cutoff) {
    const RouteGraph graph(problem_, limits);
    double cost = impossible;
    if (exact_) {
      const std::optional<Route> route = order_ == Order::any ? cheapest_in_any_order(graph, cutoff)
                                                              : cheapest_in_given_order(graph);
      offer(route);
      if (route) cost = route->score.cost;
      if (!route && cutoff != impossible) cost = std::nextafter(cutoff, impossible);
    } else {
      cost = guided(graph, cutoff);
    }
    floors_.push_back({limits, cost});
    return cost;
  }

  // Looks into the most promising tours. The rest keep their first bounds.
  double guided(const RouteGraph& graph, double cutoff) {
    const Tours tours(graph, geography_.regions, cutoff);
    double enough = std::min(cutoff, graph.cost_cap()) * (1 + tie);
    double bound = impossible;
    std::size_t hosts_left = std::max(min_tour_hosts, 2 * graph.size);
    for (const Tour& tour : tours.all()) {
      const bool met = cutoff != impossible && upper_ <= cutoff;
      if (tour.bound > enough || hosts_left == 0 || met) {
        bound = std::min(bound, tour.bound);
        break;
      }
      const RouteGraph part = tours.graph_of(tour);
      hosts_left -= std::min(hosts_left, part.size);
      bound = std::min(bound, std::max(tour.bound, look_into(part, tour.crossings, enough)));
    }
    if (bound > graph.cost_cap() * (1 + tie)) return impossible;
    return bound;
  }

  // Returns a bound on a tour's cost, and does not strain to raise it past `enough`. A route lowers
  // that to nearly its own cost.
  double look_into(const RouteGraph& part, double crossings, double& enough) {
    RoutePrices prices(part, geography_.zones, enough);
    const auto bound = [&] { return prices.bound() + crossings; };
    const auto look = [&] {
      const auto route = bound() <= enough ? guided_route(part, prices) : std::nullopt;
      offer(route);
      if (route) enough = std::min(enough, route->score.cost * (1 - close / 4));
    };
    look();
    if (bound() > enough) return bound();
    prices.improve(std::min(enough - crossings, 2 * std::abs(prices.bound())), price_steps);
    look();
    return bound();
  }

  void offer(const std::optional<Route>& route) {
    if (!route) return;
    const double value = value_of(route->score, problem_.goal);
    if (value > upper_ || (value == upper_ && !(best_ && route->score.cost < best_->score.cost)))
      return;
    upper_ = value;
    best_ = route;
  }

  const RouteProblem& problem_;
  Order order_;
  bool exact_;
  Geography geography_;
  std::vector<Floor> floors_;
  double upper_;
  std::optional<Route> best_;
};

}  // namespace

bool can_try_any_order(std::size_t candidates, int layers) {
  const double states = std::exp2(candidates) * candidates;
  return candidates <= 12 && states * layers * (candidates + layers) <= 0x1p27;
}

RouteResult best_route(const RouteProblem& problem, double ceiling) {
  if (problem.candidates.empty()) return {std::nullopt, ceiling};
  RouteResult result = Minimiser(problem, problem.order, ceiling).run();
  if (problem.order != Order::guided) return result;
  if (result.route) ceiling = value_of(result.route->score, problem.goal);
  if (auto route = Minimiser(problem, Order::given, ceiling).run().route) result.route = route;
  return result;
}

std::optional<Route> cheapest_route(const RouteProblem& problem) {
  return Minimiser(problem, problem.order, impossible).any_route();
}

}  // namespace baton
