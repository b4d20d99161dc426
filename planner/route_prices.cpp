#include "planner/route_prices.hpp"

#include <cmath>
#include <numeric>

#include "planner/route_market.hpp"

namespace baton {

RoutePrices::RoutePrices(const RouteGraph& graph, std::span<const std::size_t> zones, double cutoff)
    : graph_(graph),
      cheapest_in_(graph.cheapest_hops_in()),
      prices_(graph.size),
      entering_(graph.layers * graph.size),
      leaving_((graph.layers + 1) * graph.size) {
  std::vector<std::size_t> present;
  for (std::size_t i = 0; i < graph.size; ++i) {
    const std::size_t zone = zones[graph.candidate(i)];
    zones_.push_back(std::ranges::find(present, zone) - present.begin());
    if (zones_.back() == present.size()) present.push_back(zone);
  }
  zone_count_ = present.size();
  to_zone_.assign(zone_count_ * graph.size, impossible);
  for (std::size_t from = 0; from < graph.size; ++from) {
    for (std::size_t to = 0; to < graph.size; ++to) {
      double& extra = to_zone_[zones_[to] * graph.size + from];
      extra = std::min(extra, graph.eased_hop(from, to) - cheapest_in_[to]);
    }
  }
  const Market market(graph);
  const double rate = market.going_rate(cutoff);
  for (std::size_t i = 0; i < graph.size; ++i) prices_[i] = market.profit(i, rate);
  solve();
}

double RoutePrices::total() const { return std::accumulate(prices_.begin(), prices_.end(), 0.0); }

void RoutePrices::solve() {
  const std::size_t size = graph_.size;
  std::vector<double> by_zone;
  std::vector<double> onward(size);
  for (std::size_t i = 0; i < size; ++i) onward[i] = graph_.end_cost(i);
  for (int cut = graph_.layers; cut-- > 0;) {
    by_zone.assign(zone_count_, impossible);
    for (std::size_t i = 0; i < size; ++i) {
      double* const after = &leaving_[i * (graph_.layers + 1) + cut + 1];
      after[0] = onward[i];
      const std::span<const double> ranges = graph_.ranges(i, cut);
      double least = impossible;
      for (std::size_t n = 0; n < ranges.size(); ++n) least = std::min(least, ranges[n] + after[n]);
      entering_[cut * size + i] = least += prices_[i];
      by_zone[zones_[i]] = std::min(by_zone[zones_[i]], least + cheapest_in_[i]);
    }
    std::ranges::fill(onward, impossible);
    for (std::size_t zone = 0; zone < zone_count_; ++zone) {
      const double rest = by_zone[zone];
      for (std::size_t i = 0; i < size; ++i) {
        onward[i] = std::min(onward[i], to_zone_[zone * size + i] + rest);
      }
    }
  }
  double least = impossible;
  for (std::size_t i = 0; i < size; ++i) {
    least = std::min(least, graph_.end_cost(i) + from_entering(i, 0));
  }
  const double all = total();
  bound_ = least - all - 1e-12 * std::abs(all);  // rounding must not raise a bound
}

// How often the cheapest priced route uses each candidate.
std::vector<int> RoutePrices::uses() const {
  const auto least_of = [](std::size_t count, const auto& cost) {
    std::size_t best = 0;
    double least = impossible;
    for (std::size_t i = 0; i < count; ++i) {
      const double here = cost(i);
      if (here < least) best = i;
      least = std::min(least, here);
    }
    return best;
  };
  std::vector<int> counts(graph_.size);
  std::size_t host = 0;
  for (int cut = 0; cut < graph_.layers;) {
    host = least_of(graph_.size, [&](std::size_t i) {
      return from_entering(i, cut) +
             (cut == 0 ? graph_.end_cost(i)
                       : to_zone_[zones_[i] * graph_.size + host] + cheapest_in_[i]);
    });
    ++counts[host];
    const std::span<const double> ranges = graph_.ranges(host, cut);
    cut += 1 + least_of(ranges.size(),
                        [&](std::size_t n) { return ranges[n] + from_leaving(host, cut + 1 + n); });
  }
  return counts;
}

// Polyak's step along a running mean of the subgradients, which zigzags less than the latest alone.
void RoutePrices::improve(double target, int steps) {
  std::vector<double> best_prices = prices_;
  double best = bound_;
  std::vector<double> direction(graph_.size);
  double pace = 0.3;
  for (int step = 0; step < steps && best < target; ++step) {
    const std::vector<int> counts = uses();
    const double weight = std::max(0.15, 1.0 / (step + 1));
    double norm = 0;
    for (std::size_t i = 0; i < graph_.size; ++i) {
      direction[i] += weight * (counts[i] - 1 - direction[i]);
      if (graph_.required(i) || best_prices[i] > 0 || direction[i] > 0) {
        norm += direction[i] * direction[i];
      }
    }
    if (norm == 0) break;
    const double length = pace * (1.02 * target - best) / norm;
    for (std::size_t i = 0; i < graph_.size; ++i) {
      prices_[i] = best_prices[i] + length * direction[i];
      if (!graph_.required(i)) prices_[i] = std::max(0.0, prices_[i]);
    }
    solve();
    pace = std::min(2.0, pace * (bound_ > best ? 1.3 : 0.9));
    if (bound_ <= best) continue;
    best = bound_;
    best_prices = prices_;
  }
  if (prices_ == best_prices) return;
  prices_ = std::move(best_prices);
  solve();
}

}  // namespace baton
