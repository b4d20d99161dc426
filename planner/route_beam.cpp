// Searches that grow partial routes from the first layer and keep only so many at each cut.

#include "planner/route_beam.hpp"

#include <cmath>
#include <map>
#include <numeric>
#include <random>
#include <set>

#include "planner/route_regions.hpp"
#include "planner/sort_by.hpp"

namespace baton {
namespace {

constexpr std::size_t beam_width = 12;
constexpr std::size_t max_spares = 12;

// At full prices every host worth having looks alike. A discount takes the most valuable first, so
// that none is left over at the end.
constexpr double price_share = 0.85;

struct Partial {
  const Partial* previous = nullptr;
  Route::Leg leg{};
  double cost = 0;
  double paid = 0;  // its hosts' prices
  double rank = 0;  // lower is more promising
  double peak = 0;
  double toll = 0;

  std::vector<Route::Leg> legs() const {
    std::vector<Route::Leg> all;
    for (const Partial* at = this; at->previous != nullptr; at = at->previous)
      all.push_back(at->leg);
    std::ranges::reverse(all);
    return all;
  }

  std::vector<bool> hosts(std::size_t count) const {
    std::vector<bool> used(count);
    for (const Partial* at = this; at->previous != nullptr; at = at->previous) {
      used[at->leg.candidate] = true;
    }
    return used;
  }

  double cost_to_reach(const RouteGraph& graph, std::size_t next) const {
    return cost +
           (previous != nullptr ? graph.eased_hop(leg.candidate, next) : graph.end_cost(next));
  }
};

std::vector<std::size_t> hosts_of(const std::vector<Route::Leg>& legs) {
  std::vector<std::size_t> hosts(legs.size());
  std::ranges::transform(legs, hosts.begin(), &Route::Leg::candidate);
  return hosts;
}

void keep_best(std::vector<Partial>& partials, std::size_t count) {
  sort_by(partials, &Partial::rank);
  if (partials.size() > count) partials.resize(count);
}

// The most promising ways to go on from a cut. Their legs have no end yet.
std::vector<Partial> next_steps(const RouteGraph& graph, const RoutePrices& prices,
                                const std::vector<Partial>& partials, int cut) {
  std::vector<Partial> steps;
  std::set<std::pair<std::size_t, std::vector<bool>>> seen;
  double worst = impossible;
  for (const Partial& from : partials) {
    const std::vector<bool> used = from.hosts(graph.size);
    if (!seen.emplace(from.leg.candidate, used).second) continue;
    for (std::size_t next = 0; next < graph.size; ++next) {
      const double cost = from.cost_to_reach(graph, next);
      const double paid = from.paid + prices.price(next);
      const double rank =
          cost + price_share * paid + prices.from_entering(next, cut) - prices.price(next);
      if (!(rank < worst) || used[next]) continue;
      steps.insert(std::ranges::upper_bound(steps, rank, {}, &Partial::rank),
                   {&from, {next, {cut, cut}}, cost, paid, rank});
      if (steps.size() <= beam_width) continue;
      steps.pop_back();
      worst = steps.back().rank;
    }
  }
  return steps;
}

// The hosts, in order, of the best partial route that gets furthest.
std::vector<std::size_t> beam_order(const RouteGraph& graph, const RoutePrices& prices) {
  std::vector<std::vector<Partial>> by_cut(graph.layers + 1);
  by_cut[0].emplace_back();
  const Partial* furthest = by_cut[0].data();
  for (int cut = 0; cut <= graph.layers; ++cut) {
    if (by_cut[cut].empty()) continue;
    if (cut == graph.layers) {
      for (Partial& whole : by_cut[cut])
        whole.rank = whole.cost + graph.end_cost(whole.leg.candidate);
    }
    keep_best(by_cut[cut], beam_width);
    furthest = by_cut[cut].data();
    if (cut == graph.layers) break;
    for (const Partial& step : next_steps(graph, prices, by_cut[cut], cut)) {
      int end = cut;
      for (const double cost : graph.ranges(step.leg.candidate, cut)) {
        Partial next = step;
        next.leg.layers.end = ++end;
        next.cost += cost;
        next.rank =
            next.cost + price_share * next.paid + prices.from_leaving(step.leg.candidate, end);
        if (next.rank != impossible) by_cut[end].push_back(next);
      }
    }
  }
  return hosts_of(furthest->legs());
}

// Puts a host where it adds least to the hops.
void insert_nearby(const RouteGraph& graph, std::vector<std::size_t>& order, std::size_t host) {
  const auto hop = [&](std::size_t from, std::size_t to) {
    return std::min(graph.hop(from, to), graph.cost_cap());
  };
  std::size_t best = 0;
  double least = impossible;
  for (std::size_t at = 0; at <= order.size(); ++at) {
    double added = at > 0 ? hop(order[at - 1], host) : 0;
    if (at < order.size()) added += hop(host, order[at]);
    if (at > 0 && at < order.size()) added -= hop(order[at - 1], order[at]);
    if (added <= least) best = at;
    least = std::min(least, added);
  }
  order.insert(order.begin() + best, host);
}

// Cheapest insertion, and then each host moved to its best place, twice over.
std::vector<std::size_t> shortest_order(const RouteGraph& graph,
                                        std::span<const std::size_t> hosts) {
  std::vector<std::size_t> order;
  for (int pass = 0; pass < 3; ++pass) {
    for (const std::size_t host : hosts) {
      std::erase(order, host);
      insert_nearby(graph, order, host);
    }
  }
  return order;
}

// Required hosts and the dearest of the rest join the order, and an exact pass over it then picks
// the hosts and the cuts.
std::optional<Route> cheapest_with_spares(const RouteGraph& graph, const RoutePrices& prices,
                                          std::vector<std::size_t> order) {
  std::vector<std::size_t> spares(graph.size);
  std::iota(spares.begin(), spares.end(), 0);
  std::erase_if(spares, [&](std::size_t i) { return std::ranges::contains(order, i); });
  sort_by(spares, [&](std::size_t i) { return -prices.price(i); });
  for (std::size_t i = 0; i < spares.size(); ++i) {
    if (i < max_spares || graph.required(spares[i])) insert_nearby(graph, order, spares[i]);
  }
  return cheapest_in_order(graph, order);
}

// Drops each partial route that another with the same hosts and the same last host beats in toll,
// cost and peak. If more than `count` remain, keeps those of least toll and those of best rank.
void keep_undominated(std::vector<Partial>& partials, std::size_t hosts, std::size_t count) {
  sort_by(partials, [](const Partial& p) { return std::pair(p.toll, p.rank); });
  std::map<std::pair<std::size_t, std::vector<bool>>, std::vector<std::size_t>> rivals;
  std::vector<Partial> kept;
  for (const Partial& partial : partials) {
    std::vector<std::size_t>& others = rivals[{partial.leg.candidate, partial.hosts(hosts)}];
    const auto beats = [&](std::size_t i) {
      return kept[i].cost <= partial.cost &&
             kept[i].cost + kept[i].peak <= partial.cost + partial.peak;
    };
    if (std::ranges::any_of(others, beats)) continue;
    others.push_back(kept.size());
    kept.push_back(partial);
  }
  if (kept.size() > count) {
    sort_by(std::span(kept).subspan(count / 2), &Partial::rank);
    kept.resize(count);
  }
  partials = std::move(kept);
}

bool has_all_required(const RouteGraph& graph, const Partial& partial) {
  const std::vector<bool> used = partial.hosts(graph.size);
  for (std::size_t i = 0; i < graph.size; ++i) {
    if (graph.required(i) && !used[i]) return false;
  }
  return true;
}

}  // namespace

// The beam settles the hosts. Its own order suits the layers, and another suits the hops.
std::optional<Route> guided_route(const RouteGraph& graph, const RoutePrices& prices) {
  const std::vector<std::size_t> found = beam_order(graph, prices);
  std::vector<std::size_t> near = shortest_order(graph, found);
  std::optional<Route> best = cheapest_with_spares(graph, prices, found);
  for (int turn = 0; turn < 2; ++turn) {
    const std::optional<Route> route = cheapest_with_spares(graph, prices, near);
    if (route && (!best || route->score.cost < best->score.cost)) best = route;
    std::ranges::reverse(near);
  }
  return best;
}

Route shaken(const RouteGraph& graph, Route route, int times) {
  std::mt19937 dice(times);  // its numbers are the same everywhere
  for (int i = 0; i < times; ++i) {
    std::vector<std::size_t> order = hosts_of(route.legs);
    const auto from = order.begin() + dice() % order.size();
    const auto to = order.begin() + dice() % order.size();
    const auto [low, high] = std::minmax(from, to);
    if (i % 5 == 0) std::iter_swap(low, high);
    if (i % 5 == 1) std::reverse(low, high + 1);
    if (i % 5 == 2) std::iter_swap(low, i % 2 == 0 ? order.begin() : order.end() - 1);
    if (i % 5 == 3) {
      const std::size_t host = *from;
      order.erase(from);
      insert_nearby(graph, order, host);
    }
    for (int added = 0; added < 4; ++added) {
      const std::size_t spare = dice() % graph.size;
      if (!std::ranges::contains(order, spare)) insert_nearby(graph, order, spare);
    }
    std::optional<Route> next = cheapest_in_order(graph, order);
    if (next && next->score.cost <= route.score.cost) route = std::move(*next);
  }
  return route;
}

std::optional<Route> least_toll_route(const RouteProblem& problem, double limit, const Toll& toll,
                                      double toll_to_beat) {
  const RouteGraph graph(problem, {.load = limit});
  double budget = impossible;  // for cost and peak
  if (problem.goal == Goal::time) budget = limit;
  const RoutePrices prices(graph, geography_of(problem).zones, budget);
  const double slack = prices.total() + 1e-9 * std::abs(prices.total());
  const std::size_t width =
      std::max<std::size_t>(32, (1 << 24) / (graph.size * graph.layers * graph.layers));

  std::vector<std::vector<Partial>> by_cut(graph.layers + 1);
  by_cut[0].emplace_back();
  const auto extend = [&](const Partial& from, std::size_t host, int cut) {
    const double arrival = from.cost_to_reach(graph, host);
    const double hop_peak = cut > 0 ? problem.hop(from.leg.candidate, host).peak : 0;
    const std::span<const double> ranges = graph.ranges(host, cut);
    for (int n = 0; n < std::ssize(ranges); ++n) {
      const int end = cut + n + 1;
      Partial next{&from, {host, {cut, end}}, arrival + ranges[n], from.paid + prices.price(host)};
      next.peak = std::max({from.peak, hop_peak, problem.candidates[host].scores[cut][n].peak});
      next.rank = next.cost + next.peak + next.paid + prices.from_leaving(host, end) - slack;
      if (next.rank == impossible || next.rank > budget) continue;
      next.toll = from.toll + toll(next.leg);
      if (next.toll >= toll_to_beat) continue;
      by_cut[end].push_back(next);
      if (end < graph.layers && by_cut[end].size() > 8 * width) {
        keep_undominated(by_cut[end], graph.size, width);
      }
    }
  };
  for (int cut = 0; cut < graph.layers; ++cut) {
    keep_undominated(by_cut[cut], graph.size, width);
    for (const Partial& from : by_cut[cut]) {
      const std::vector<bool> used = from.hosts(graph.size);
      for (std::size_t host = 0; host < graph.size; ++host) {
        if (!used[host]) extend(from, host, cut);
      }
    }
  }
  sort_by(by_cut.back(), [](const Partial& p) { return std::pair(p.toll, p.cost + p.peak); });
  for (const Partial& whole : by_cut.back()) {
    Route route = graph.route_of(whole.legs());
    if (has_all_required(graph, whole) && value_of(route.score, problem.goal) <= limit)
      return route;
  }
  return std::nullopt;
}

}  // namespace baton
