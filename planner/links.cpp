#include "planner/links.hpp"

#include <algorithm>
#include <limits>

namespace baton {
namespace {

struct Link {
  double delay_seconds;
  double bytes_per_second;
};

constexpr Link within_machine{50e-6, 2e9};
constexpr Link gigabit_ethernet{500e-6, 117e6};

// A link is as slow as its slower end. What neither end states is hop_secs, or a typical link.
Link link_between(const Cluster& cluster, const Node& a, const Node& b, bool same_machine) {
  constexpr double infinite = std::numeric_limits<double>::infinity();
  Link link = same_machine ? within_machine : gigabit_ethernet;
  if (cluster.hop_seconds) link = {*cluster.hop_seconds, infinite};
  if (const auto delay = std::max(a.link_delay_seconds, b.link_delay_seconds)) {
    link.delay_seconds = *delay;
  }
  if (a.link_bytes_per_second || b.link_bytes_per_second) {
    link.bytes_per_second = std::min(a.link_bytes_per_second.value_or(infinite),
                                     b.link_bytes_per_second.value_or(infinite));
  }
  return link;
}

Timing crossing(Link link, double bytes_per_token, const Workload& workload) {
  const double per_token = bytes_per_token / link.bytes_per_second;
  return Timing::rounded(link.delay_seconds + per_token,
                         link.delay_seconds + per_token * workload.prompt_tokens);
}

}  // namespace

Timing Links::between(std::size_t from, std::size_t to) const {
  const Node& sender = cluster_.nodes[from];
  const bool same_machine =
      !caps_[from].machine.empty() && caps_[from].machine == caps_[to].machine;
  const int value_bytes = sender.precision == HopPrecision::f32 ? 4 : 2;
  return crossing(link_between(cluster_, sender, cluster_.nodes[to], same_machine),
                  model_.hop_width * value_bytes, workload_);
}

Timing Links::to_coordinator(std::size_t node) const {
  const Node& end = cluster_.nodes[node];
  return crossing(link_between(cluster_, end, end, end.address.is_loopback()), 0, workload_);
}

}  // namespace baton
