#include "planner/route_regions.hpp"

#include <bit>

#include "planner/route_market.hpp"
#include "planner/sort_by.hpp"

namespace baton {
namespace {

constexpr std::size_t max_zones = 16;
constexpr std::size_t max_regions = 12;  // there is a tour for each set of them

// For each region and each of some rates, what its hosts could profit.
struct Profits {
  std::vector<double> rates;
  std::vector<std::vector<double>> by_region;
  std::vector<std::vector<double>> bonuses;  // the most that one host gains by being last

  Profits(const RouteGraph& graph, std::span<const std::size_t> regions, std::size_t count,
          double cutoff)
      : by_region(count) {
    const Market market(graph);
    // Fewer hosts need a higher rate. The steep end shows where they cannot hold the model at all.
    rates.push_back(market.going_rate(cutoff) / 1.1);
    for (int i = 0; i < 64; ++i) rates.push_back(rates.back() * (i < 54 ? 1.05 : 2));
    for (std::vector<double>& profits : by_region) profits.resize(rates.size());
    bonuses = by_region;
    for (std::size_t host = 0; host < graph.size; ++host) {
      for (std::size_t i = 0; i < rates.size(); ++i) {
        const double profit = market.profit(host, rates[i]);
        by_region[regions[host]][i] += profit;
        double& bonus = bonuses[regions[host]][i];
        bonus = std::max(bonus, market.profit_as_last(host, rates[i]) - profit);
      }
    }
  }

  // The whole model's pay, less all that these regions could profit, is at most what it costs them.
  double least_cost(unsigned visited) const {
    double least = -impossible;
    for (std::size_t i = 0; i < rates.size(); ++i) {
      double cost = rates[i] * (1 - 1e-12);  // rounding must not raise a bound
      double bonus = 0;
      for (unsigned left = visited; left != 0; left &= left - 1) {
        cost -= by_region[std::countr_zero(left)][i];
        bonus = std::max(bonus, bonuses[std::countr_zero(left)][i]);
      }
      least = std::max(least, cost - bonus);
    }
    return least;
  }
};

}  // namespace

// Farthest-point clustering. The regions are the zones at the point where one more centre shrank
// the greatest distance most, if that was by two thirds.
Geography geography_of(const RouteProblem& problem) {
  const std::size_t size = problem.candidates.size();
  std::vector<double> least(size, impossible);
  for (std::size_t from = 0; from < size; ++from) {
    for (std::size_t to = 0; to < size; ++to) {
      if (to != from) least[from] = std::min(least[from], problem.hop(from, to).cost);
    }
  }
  // What is slow about all of a host's hops says nothing of its place.
  const auto distance = [&](std::size_t host, std::size_t centre) {
    if (host == centre || least[host] == impossible) return 0.0;
    const double own = least[centre] == impossible ? 0 : std::max(least[host], least[centre]);
    return std::max(0.0, problem.hop(host, centre).cost - own);
  };
  Geography geography{std::vector<std::size_t>(size), std::vector<std::size_t>(size)};
  std::vector<double> distances(size, impossible);
  double best_drop = 0;
  for (std::size_t zone = 0; zone < max_zones; ++zone) {
    const std::size_t centre = std::ranges::max_element(distances) - distances.begin();
    const double before = distances[centre];
    if (before == 0) break;
    for (std::size_t i = 0; i < size; ++i) {
      if (distance(i, centre) < distances[i]) geography.zones[i] = zone;
      distances[i] = std::min(distances[i], distance(i, centre));
    }
    const double after = std::ranges::max(distances);
    if (zone > 0 && zone < max_regions && after < before / 3 && before - after > best_drop) {
      best_drop = before - after;
      geography.regions = geography.zones;
    }
  }
  return geography;
}

Tours::Tours(const RouteGraph& graph, std::span<const std::size_t> regions, double cutoff)
    : graph_(graph),
      regions_(regions),
      count_(std::ranges::max(regions) + 1),
      extras_(count_ * count_, 2 * graph.cost_cap() + 1) {
  if (count_ == 1) {
    tours_.push_back({.regions = 1});
    return;
  }
  const std::vector<double> cheapest_in = graph.cheapest_hops_in();
  unsigned required = 0;
  double first = impossible;  // pays for being first, and for no hop
  double last = impossible;
  for (std::size_t from = 0; from < graph.size; ++from) {
    for (std::size_t to = 0; to < graph.size; ++to) {
      double& extra = extras_[regions[from] * count_ + regions[to]];
      extra = std::min(extra, graph.hop(from, to) - cheapest_in[to]);
    }
    if (graph.required(from)) required |= 1U << regions[from];
    first = std::min(first, graph.end_cost(from) - cheapest_in[from]);
    last = std::min(last, graph.end_cost(from));
  }
  const Profits profits(graph, regions, count_, cutoff);
  for (unsigned visited = 1; visited < 1U << count_; ++visited) {
    if ((visited & required) != required) continue;
    const double across = crossings(visited);
    tours_.push_back({visited, across, across + first + last + profits.least_cost(visited)});
  }
  sort_by(tours_, &Tour::bound);
}

double Tours::entry_cost(unsigned visited, std::size_t region) const {
  double least = impossible;
  for (unsigned others = visited & ~(1U << region); others != 0; others &= others - 1) {
    least = std::min(least, extras_[std::countr_zero(others) * count_ + region]);
  }
  return least;
}

double Tours::crossings(unsigned visited) const {
  double sum = 0;
  double dearest = 0;  // left out, as the route may start there
  for (unsigned left = visited; left != 0; left &= left - 1) {
    const double cost = entry_cost(visited, std::countr_zero(left));
    sum += std::min(dearest, cost);
    dearest = std::max(dearest, cost);
  }
  return sum;
}

RouteGraph Tours::graph_of(const Tour& tour) const {
  std::vector<RouteGraph::Member> members;
  for (std::size_t host = 0; host < graph_.size; ++host) {
    const std::size_t region = regions_[host];
    if ((tour.regions >> region & 1) == 0) continue;
    members.push_back(
        {host, region, std::has_single_bit(tour.regions) ? 0 : entry_cost(tour.regions, region)});
  }
  return {graph_, std::move(members)};
}

}  // namespace baton
