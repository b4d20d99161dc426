#include "base/units.hpp"

#include <fmt/core.h>

#include <initializer_list>

namespace baton {
namespace {

// `value` is in the first unit, and each unit is a thousand of the one before.
std::string scaled(double value, std::initializer_list<const char*> units) {
  const auto* unit = units.begin();
  for (; value >= 999.5 && unit + 1 != units.end(); ++unit) value /= 1000;
  const int decimals = value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2;
  return fmt::format("{:.{}f} {}", value, decimals, *unit);
}

}  // namespace

std::string format_bytes(Bytes bytes) {
  if (bytes < 1000) return fmt::format("{} B", bytes);
  return scaled(static_cast<double>(bytes), {"B", "kB", "MB", "GB", "TB", "PB"});
}

std::string format_duration(Seconds duration) {
  return scaled(duration.count() * 1e6, {"us", "ms", "s"});
}

}  // namespace baton
