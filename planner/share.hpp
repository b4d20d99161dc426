#pragma once

#include <algorithm>
#include <compare>
#include <cstdint>
#include <numeric>
#include <vector>

namespace baton {

inline constexpr int max_group_size = 64;

// Some of the equal units into which a part of a model divides. Half-open.
struct UnitRange {
  std::int64_t begin = 0;
  std::int64_t end = 0;

  std::int64_t size() const { return std::max<std::int64_t>(0, end - begin); }
  bool contains(std::int64_t unit) const { return begin <= unit && unit < end; }
  UnitRange overlap(UnitRange other) const {
    return {std::max(begin, other.begin), std::min(end, other.end)};
  }
  auto operator<=>(const UnitRange&) const = default;
};

// One node's place in a group that shares a stage. By default it has the stage to itself.
struct Share {
  static constexpr int most_weight = 1000;

  std::vector<int> weights{1};  // of each member, in proportion to its work
  int member = 0;               // the first leads: it takes the steps and passes them on

  int members() const { return static_cast<int>(weights.size()); }
  bool is_whole() const { return members() == 1; }
  bool leads() const { return member == 0; }
  double fraction() const {
    return 1.0 * weights[member] / std::reduce(weights.begin(), weights.end());
  }
  bool divides(std::int64_t units) const { return !is_whole() && units >= members(); }

  // The member's units: at least one, or all of them if there are too few to go round.
  UnitRange of(std::int64_t units) const {
    if (!divides(units)) return {0, units};
    const std::int64_t total = std::reduce(weights.begin(), weights.end());
    UnitRange own;
    for (std::int64_t i = 0, so_far = 0; i <= member; ++i) {
      so_far += weights[i];
      const std::int64_t nearest = (2 * units * so_far + total) / (2 * total);
      own = {own.end, std::clamp(nearest, own.end + 1, units - (members() - 1 - i))};
    }
    return own;
  }

  auto operator<=>(const Share&) const = default;
};

}  // namespace baton
