#pragma once

#include <algorithm>
#include <cmath>

#include "planner/workload.hpp"

namespace baton {

// Seconds that some part of the pipeline takes in each phase of a request.
struct Timing {
  double decode = 0;   // one step of Workload::decode_batch streams
  double prefill = 0;  // a typical prompt

  // Rounds to 2^-36 s. Sums of such figures are exact in any order, so plans that should tie do.
  static Timing rounded(double decode, double prefill) {
    constexpr double ticks = 0x1p36;
    return {std::round(decode * ticks) / ticks, std::round(prefill * ticks) / ticks};
  }

  double request(const Workload& workload) const {
    return (workload.prefills ? prefill : 0) + decode * workload.reply_tokens;
  }

  Timing& operator+=(Timing other) { return *this = *this + other; }
  friend Timing operator+(Timing a, Timing b) {
    return {a.decode + b.decode, a.prefill + b.prefill};
  }
  friend Timing operator*(double count, Timing each) {
    return {count * each.decode, count * each.prefill};
  }
  friend Timing longer(Timing a, Timing b) {
    return {std::max(a.decode, b.decode), std::max(a.prefill, b.prefill)};
  }
  friend Timing operator-(Timing a, Timing b) {
    return {a.decode - b.decode, a.prefill - b.prefill};
  }
};

}  // namespace baton
