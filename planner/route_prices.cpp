#include "planner/route_prices.hpp"

#include <cmath>
#include <numeric>

namespace baton {
namespace {

constexpr std::size_t max_zones = 16;

// Each layer's least cost on any host, summed up to each cut and scaled to end at 1.
std::vector<double> work_before(const RouteGraph& graph) {
  std::vector<double> work{0};
  for (int layer = 0; layer < graph.layers; ++layer) {
    double least = impossible;
    for (std::size_t candidate = 0; candidate < graph.size; ++candidate) {
      const std::span<const double> ranges = graph.ranges(candidate, layer);
      if (!ranges.empty()) least = std::min(least, ranges[0]);
    }
    work.push_back(work.back() + (least == impossible ? 0 : least) + 1e-12);
  }
  const double all = work.back();
  for (double& part : work) part /= all;
  return work;
}

// A range that a host could take.
struct Offer {
  double work;
  double cost;
};

// The cheapest offer of each length for its work, and the one with the most work.
std::vector<Offer> best_offers(const RouteGraph& graph, std::size_t candidate,
                               std::span<const double> work, double hop) {
  std::vector<Offer> offers;
  for (int begin = 0; begin < graph.layers; ++begin) {
    const std::span<const double> ranges = graph.ranges(candidate, begin);
    offers.resize(std::max(offers.size(), 2 * ranges.size()), {0, 1});
    for (std::size_t i = 0; i < ranges.size(); ++i) {
      if (ranges[i] == impossible) continue;
      const Offer offer{work[begin + i + 1] - work[begin], ranges[i] + hop};
      Offer& cheapest = offers[2 * i];
      if (offer.work * cheapest.cost > cheapest.work * offer.cost) cheapest = offer;
      if (offer.work > offers[2 * i + 1].work) offers[2 * i + 1] = offer;
    }
  }
  return offers;
}

}  // namespace

// Farthest-point clustering. What is slow about all of a host's hops says nothing of its place.
std::vector<std::size_t> zones_of(const RouteProblem& problem) {
  const std::size_t size = problem.candidates.size();
  std::vector<std::size_t> zones(size);
  if (size <= max_zones) {
    std::iota(zones.begin(), zones.end(), 0);
    return zones;
  }
  std::vector<double> least(size, impossible);
  for (std::size_t from = 0; from < size; ++from) {
    for (std::size_t to = 0; to < size; ++to) {
      if (to != from) least[from] = std::min(least[from], problem.hop(from, to).cost);
    }
  }
  std::vector<double> distances(size, impossible);
  for (std::size_t zone = 0; zone < max_zones; ++zone) {
    const std::size_t centre = std::ranges::max_element(distances) - distances.begin();
    if (distances[centre] <= 0) break;
    for (std::size_t i = 0; i < size; ++i) {
      const double distance =
          i == centre || least[i] == impossible
              ? 0
              : problem.hop(i, centre).cost - std::max(least[i], least[centre]);
      if (!(distance < distances[i])) continue;
      distances[i] = distance;
      zones[i] = zone;
    }
  }
  return zones;
}

RoutePrices::RoutePrices(const RouteGraph& graph, std::span<const std::size_t> zones, double cutoff)
    : graph_(graph),
      zones_(zones),
      zone_count_(std::ranges::max(zones) + 1),
      cheapest_in_(graph.size, impossible),
      to_zone_(zone_count_ * graph.size, impossible),
      prices_(graph.size),
      entering_(graph.layers * graph.size),
      leaving_((graph.layers + 1) * graph.size) {
  for (std::size_t from = 0; from < graph.size; ++from) {
    for (std::size_t to = 0; to < graph.size; ++to) {
      cheapest_in_[to] = std::min(cheapest_in_[to], graph.hop(from, to));
    }
  }
  for (double& cost : cheapest_in_) cost = cost == impossible ? 0 : cost;
  for (std::size_t from = 0; from < graph.size; ++from) {
    for (std::size_t to = 0; to < graph.size; ++to) {
      double& extra = to_zone_[zones[to] * graph.size + from];
      extra = std::min(extra, graph.hop(from, to) - cheapest_in_[to]);
    }
  }
  price_by_going_rate(std::min(cutoff, graph.cost_cap()));
  solve();
}

// If work is paid at some rate, a host's price is the most profit it can make. The best rate is
// where the hosts that profit offer just enough work between them.
void RoutePrices::price_by_going_rate(double cutoff) {
  const std::vector<double> work = work_before(graph_);
  std::vector<std::vector<Offer>> offers(graph_.size);
  for (std::size_t i = 0; i < graph_.size; ++i) {
    offers[i] = best_offers(graph_, i, work, cheapest_in_[i]);
  }
  const auto work_offered = [&](double rate) {
    double offered = 0;
    for (std::size_t i = 0; i < graph_.size; ++i) {
      Offer best{0, graph_.required(i) && !offers[i].empty() ? impossible : 0};
      for (const Offer& offer : offers[i]) {
        if (rate * offer.work - offer.cost > rate * best.work - best.cost) best = offer;
      }
      prices_[i] = rate * best.work - best.cost;
      offered += best.work;
    }
    return offered;
  };
  double high = 1e3 * cutoff + 1;
  double low = 1e-12 * high;
  for (int step = 0; step < 16; ++step) {
    const double rate = std::sqrt(low * high);
    (work_offered(rate) < 1 - 1e-9 ? low : high) = rate;
  }
  work_offered(high);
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
