#include "planner/kernel.hpp"

#include <algorithm>
#include <cmath>

namespace baton {
namespace {

std::optional<double> interpolate(const KernelTimes& times, const Kernel& kernel, double tokens) {
  const auto same_shape = [&](KernelTimes::const_iterator entry) {
    return entry != times.end() && entry->first.with_tokens(kernel.tokens) == kernel;
  };
  const auto above = times.lower_bound(kernel.with_tokens(static_cast<int>(std::ceil(tokens))));
  const auto below = above == times.begin() ? times.end() : std::prev(above);
  if (!same_shape(below)) return same_shape(above) ? std::optional(above->second) : std::nullopt;
  if (!same_shape(above)) return below->second * tokens / below->first.tokens;
  const double way = (tokens - below->first.tokens) / (above->first.tokens - below->first.tokens);
  return std::lerp(below->second, above->second, way);
}

double elements(const Kernel& matrix) { return 1.0 * matrix.width * matrix.rows; }

}  // namespace

std::optional<double> kernel_seconds(const KernelTimes& times, const Kernel& kernel,
                                     double tokens) {
  if (const auto seconds = interpolate(times, kernel, tokens)) return seconds;
  if (kernel.op != Kernel::Op::matrix) return std::nullopt;
  const Kernel* nearest = nullptr;
  const auto distance = [&](const Kernel& other) {
    return std::abs(std::log(elements(other) / elements(kernel)));
  };
  for (auto entry = times.lower_bound({kernel.op, kernel.type});
       entry != times.end() && entry->first.op == kernel.op && entry->first.type == kernel.type;
       ++entry) {
    if (nearest == nullptr || distance(entry->first) < distance(*nearest)) nearest = &entry->first;
  }
  if (nearest == nullptr) return std::nullopt;
  return *interpolate(times, *nearest, tokens) * elements(kernel) / elements(*nearest);
}

}  // namespace baton
