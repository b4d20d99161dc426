#pragma once

#include <chrono>
#include <cstdint>
#include <string>

namespace baton {

using Bytes = std::uint64_t;
using Seconds = std::chrono::duration<double>;
using Clock = std::chrono::steady_clock;
using Instant = Clock::time_point;

// Decimal, as everywhere a user sees a size.
inline constexpr Bytes megabyte = 1'000'000;
inline constexpr Bytes gigabyte = 1'000'000'000;

inline Instant after(Seconds wait) {
  return Clock::now() + std::chrono::duration_cast<Clock::duration>(wait);
}

// Three significant digits and a unit: "93.1 GB", "803 MB", "0 B".
std::string format_bytes(Bytes bytes);

// Three significant digits and a unit: "1.25 s", "31.4 ms", "80.0 us".
std::string format_duration(Seconds duration);

}  // namespace baton
