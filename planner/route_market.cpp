#include "planner/route_market.hpp"

#include <cmath>
#include <utility>

namespace baton {
namespace {

// Ranges closer in work than one part in this count as one, with the best of each's figures.
constexpr int work_steps = 1024;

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

}  // namespace

Market::Market(const RouteGraph& graph) : graph_(graph) {
  const std::vector<double> work = work_before(graph);
  const std::vector<double> hops = graph.cheapest_hops_in();
  inner_work_ = work[graph.layers - 1];
  std::vector<Offer> inner(work_steps + 1);
  std::vector<Offer> last(graph.layers);
  for (std::size_t host = 0; host < graph.size; ++host) {
    int most = 0;
    for (int begin = 0; begin < graph.layers; ++begin) {
      int end = begin;
      for (const double cost : graph.ranges(host, begin)) {
        const double share = work[++end] - work[begin];
        if (cost == impossible) continue;
        const int step = static_cast<int>(share * work_steps);
        Offer& offer = end < graph.layers ? inner[step] : last[end - begin - 1];
        offer = {std::max(offer.work, share), std::min(offer.cost, cost + hops[host])};
        most = std::max(most, step);
      }
    }
    inner_.push_back(take_hull(std::span(inner).first(most + 1), !graph.required(host)));
    last_.push_back(take_hull(last, !graph.required(host)));
  }
}

// Leaves `by_work` clear for the next host.
std::vector<Market::Offer> Market::take_hull(std::span<Offer> by_work, bool may_idle) {
  std::vector<Offer> hull;
  const auto hides_last = [&](const Offer& next) {
    const Offer& base = hull[hull.size() - 2];
    return (next.cost - base.cost) * (hull.back().work - base.work) <=
           (hull.back().cost - base.cost) * (next.work - base.work);
  };
  if (may_idle) hull.push_back({0, 0});
  for (Offer& offer : by_work) {
    if (offer.cost == impossible) continue;
    while (hull.size() > 1 && hides_last(offer)) hull.pop_back();
    hull.push_back(std::exchange(offer, {}));
  }
  if (hull.empty()) hull.push_back({0, 0});
  return hull;
}

Market::Offer Market::best_of(std::span<const Offer> offers, double rate) {
  return std::ranges::max(offers, {}, [&](const Offer& offer) { return offer.profit(rate); });
}

double Market::going_rate(double cutoff) const {
  double high = 1e3 * std::min(cutoff, graph_.cost_cap()) + 1;
  double low = 1e-12 * high;
  for (int step = 0; step < 16; ++step) {
    const double rate = std::sqrt(low * high);
    double offered = 0;
    for (std::size_t host = 0; host < graph_.size; ++host)
      offered += best_of(inner_[host], rate).work;
    (offered < inner_work_ - 1e-9 ? low : high) = rate;
  }
  return high;
}

}  // namespace baton
