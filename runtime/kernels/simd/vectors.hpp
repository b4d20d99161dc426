#pragma once

// Highway's vectors for the target being compiled, and the steps that the kernels share.

#include <hwy/base.h>

// From version 18 on, Highway 1.3 asks Clang for the CPU feature evex512, which 22 has dropped.
#if HWY_COMPILER_CLANG >= 2200
#undef HWY_COMPILER_CLANG
#define HWY_COMPILER_CLANG 1700
#endif

#include <hwy/cache_control.h>
#include <hwy/highway.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "runtime/kernels/kernel_set.hpp"

#define BATON_UNROLLED _Pragma("GCC unroll 32")

HWY_BEFORE_NAMESPACE();
namespace baton::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

inline constexpr hn::ScalableTag<float> floats;
inline constexpr hn::ScalableTag<std::int32_t> ints;
inline constexpr hn::ScalableTag<std::uint32_t> words;
inline constexpr hn::ScalableTag<std::int8_t> signed_bytes;
inline constexpr hn::ScalableTag<std::uint8_t> unsigned_bytes;

using Floats = hn::Vec<decltype(floats)>;
using Ints = hn::Vec<decltype(ints)>;
using Words = hn::Vec<decltype(words)>;

inline constexpr int lanes = HWY_MAX_BYTES / 4;
inline constexpr int line_bytes = 64;

// A narrower type with a lane for each word.
template <typename Lane>
inline constexpr hn::Rebind<Lane, hn::ScalableTag<float>> narrow;

template <typename Lane>
HWY_INLINE auto load_narrow(const std::byte* at) {
  return hn::LoadU(narrow<Lane>, reinterpret_cast<const Lane*>(at));
}

HWY_INLINE Words load_words(const std::byte* at) {
  return hn::BitCast(words, hn::LoadU(unsigned_bytes, reinterpret_cast<const std::uint8_t*>(at)));
}

HWY_INLINE void store_words(Words values, std::byte* at) {
  hn::StoreU(hn::BitCast(unsigned_bytes, values), unsigned_bytes,
             reinterpret_cast<std::uint8_t*>(at));
}

HWY_INLINE Floats from_halves(hn::Vec<decltype(narrow<std::uint16_t>)> bits) {
  return hn::PromoteTo(floats, hn::BitCast(narrow<hwy::float16_t>, bits));
}

HWY_INLINE Floats load_halves(const std::byte* at) {
  return from_halves(load_narrow<std::uint16_t>(at));
}

// For x up to 80, and exactly 0 where the result could only make denormals. The series is Taylor's.
HWY_INLINE Floats exponential(Floats x) {
  const Floats rounder = hn::Set(floats, 0x1.8p23F + 127);  // leaves the exponent in the low bits
  const Floats shifted = hn::MulAdd(x, hn::Set(floats, 1.44269504F), rounder);
  const Floats power = hn::Sub(shifted, rounder);
  Floats rest = hn::NegMulAdd(power, hn::Set(floats, 0.693359375F), x);
  rest = hn::MulAdd(power, hn::Set(floats, 2.12194440e-4F), rest);
  Floats series = hn::Set(floats, 1.0F / 720);
  BATON_UNROLLED for (const float term : {1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F, 1.0F, 1.0F})
      series = hn::MulAdd(series, rest, hn::Set(floats, term));
  const Floats scale = hn::BitCast(floats, hn::ShiftLeft<23>(hn::BitCast(words, shifted)));
  return hn::IfThenZeroElse(hn::Lt(x, hn::Set(floats, -60)), hn::Mul(series, scale));
}

HWY_INLINE void transpose(Words (&square)[lanes]) {
  BATON_UNROLLED for (int round = 1; round < lanes; round *= 2) {
    Words mixed[lanes];
    BATON_UNROLLED for (int i = 0; i < lanes / 2; ++i) {
      mixed[2 * i] = hn::InterleaveWholeLower(words, square[i], square[i + lanes / 2]);
      mixed[2 * i + 1] = hn::InterleaveWholeUpper(words, square[i], square[i + lanes / 2]);
    }
    BATON_UNROLLED for (int i = 0; i < lanes; ++i) square[i] = mixed[i];
  }
}

template <int Bytes>
HWY_INLINE void prefetch(const std::byte* at) {
  BATON_UNROLLED for (int i = 0; i < Bytes; i += line_bytes) __builtin_prefetch(at + i);
}

// Calls Tile::run<T>(first, arguments...) for runs of T, at most `Most`, that cover `count`.
template <typename Tile, int Most, typename... Arguments>
HWY_INLINE void cover(int first, int count, const Arguments&... arguments) {
  for (; first + Most <= count; first += Most) Tile::template run<Most>(first, arguments...);
  if constexpr (Most > 1) {
    if (first < count) cover<Tile, Most - 1>(first, count, arguments...);
  }
}

}  // namespace baton::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
