#include "planner/links.hpp"

#include <algorithm>
#include <limits>

namespace baton {
namespace {

constexpr double infinite = std::numeric_limits<double>::infinity();
constexpr LinkCaps within_machine{50e-6, 2e9};
constexpr LinkCaps gigabit_ethernet{500e-6, 117e6};

// What the cluster file states comes first. A link is as slow as its slower end.
LinkCaps with_settings(LinkCaps link, const Cluster& cluster, const Node& a, const Node& b) {
  if (link.bytes_per_second == 0) return link;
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

}  // namespace

LinkCaps Links::link(std::size_t from, std::size_t to) const {
  const NodeCaps& sender = caps_[from];
  const bool same_machine = !sender.machine.empty() && sender.machine == caps_[to].machine;
  const auto measured = to < sender.links.size() ? sender.links[to] : std::nullopt;
  return with_settings(measured.value_or(same_machine ? within_machine : gigabit_ethernet),
                       cluster_, cluster_.nodes[from], cluster_.nodes[to]);
}

Timing Links::busy_between(std::size_t from, std::size_t to) const {
  const double rate = link(from, to).bytes_per_second;
  if (rate == 0) return {infinite, infinite};
  const int value_bytes = cluster_.nodes[from].precision == HopPrecision::f32 ? 4 : 2;
  const double per_token = model_.hop_width * value_bytes / rate;
  return Timing::rounded(per_token * workload_.decode_batch, per_token * workload_.prompt_tokens);
}

Timing Links::between(std::size_t from, std::size_t to) const {
  const double delay = link(from, to).delay_seconds;
  return busy_between(from, to) + Timing::rounded(delay, delay);
}

bool Links::is_known(std::size_t from, std::size_t to) const {
  return (to < caps_[from].links.size() && caps_[from].links[to]) ||
         (cluster_.nodes[from].link_delay_seconds && cluster_.nodes[to].link_delay_seconds);
}

LinkCaps Links::among(std::span<const std::size_t> nodes) const {
  LinkCaps worst{0, infinite};
  for (const std::size_t from : nodes) {
    for (const std::size_t to : nodes) {
      const LinkCaps one = from != to ? link(from, to) : worst;
      worst = {std::max(worst.delay_seconds, one.delay_seconds),
               std::min(worst.bytes_per_second, one.bytes_per_second)};
    }
  }
  return worst;
}

Timing Links::to_sum(std::span<const std::size_t> nodes) const {
  constexpr double most_direct_bytes = 256 << 10;  // as the transport chooses
  const LinkCaps worst = among(nodes);
  const auto size = static_cast<double>(nodes.size());
  const auto seconds = [&](double tokens) {
    const double bytes = tokens * model_.width * sizeof(float);
    if ((size - 1) * bytes <= most_direct_bytes)
      return worst.delay_seconds + (size - 1) * bytes / worst.bytes_per_second;
    return 2 * (size - 1) * (worst.delay_seconds + bytes / size / worst.bytes_per_second);
  };
  const double steps = workload_.prompt_steps();
  return Timing::rounded(seconds(workload_.decode_batch),
                         steps * seconds(workload_.prompt_tokens / steps));
}

Timing Links::to_coordinator(std::size_t node) const {
  const Node& end = cluster_.nodes[node];
  LinkCaps link = end.address.is_loopback() ? within_machine : gigabit_ethernet;
  link.delay_seconds = caps_[node].coordinator_delay_seconds.value_or(link.delay_seconds);
  const double delay = with_settings(link, cluster_, end, end).delay_seconds;
  return Timing::rounded(delay, delay);
}

}  // namespace baton
