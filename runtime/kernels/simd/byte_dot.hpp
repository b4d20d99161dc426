#pragma once

// The one step in which the instruction sets differ: each lane gains the dot product of its four
// quants with four bytes of the input. All give the exact sum.

#include "runtime/kernels/simd/vectors.hpp"

HWY_BEFORE_NAMESPACE();
namespace baton::HWY_NAMESPACE {

// `Largest` is as in Quantisation. A run of at most `steps` goes from begin() through step() to
// end(). What operand() makes of a quant is too large by `added`.
template <int Largest>
struct ByteDot;

#if HWY_TARGET == HWY_AVX3_DL

inline constexpr int dot_vectors = 2;
inline constexpr int dot_tokens = 8;

template <int Largest>
struct ByteDot {
  static constexpr int steps = 8;
  static constexpr int added = Largest == 0 ? 128 : 0;

  static HWY_INLINE Words operand(Words quants) {
    return Largest == 0 ? hn::Xor(quants, hn::Set(words, 0x80808080)) : quants;
  }
  static HWY_INLINE Ints begin(Ints total) { return total; }
  static HWY_INLINE Ints end(Ints run, Ints /*total*/) { return run; }

  // With the intrinsic, GCC 12 copies the sum to another register and back.
  static HWY_INLINE Ints step(Ints run, Words quants, Ints input) {
    asm("vpdpbusd %2, %1, %0" : "+v"(run.raw) : "v"(quants.raw), "v"(input.raw));
    return run;
  }
};

#elif HWY_TARGET == HWY_AVX2

inline constexpr int dot_vectors = 2;
inline constexpr int dot_tokens = 4;

// A run adds up pairs of products in 16 bits, for as long as they cannot overflow.
template <int Largest>
struct ByteDot {
  static constexpr hn::ScalableTag<std::int16_t> shorts{};
  static constexpr int steps = Largest == 0 ? 1 : Largest < 16 ? 8 : Largest < 32 ? 4 : 2;
  static constexpr int added = 0;

  static HWY_INLINE Words operand(Words quants) { return quants; }
  static HWY_INLINE Ints begin(Ints /*total*/) { return hn::Zero(ints); }
  static HWY_INLINE Ints end(Ints run, Ints total) {
    return pinned(hn::Add(
        total, hn::WidenMulPairwiseAdd(ints, hn::BitCast(shorts, run), hn::Set(shorts, 1))));
  }

  static HWY_INLINE Ints step(Ints run, Words quants, Ints input) {
    auto sizes = hn::BitCast(signed_bytes, quants);
    auto factors = hn::BitCast(signed_bytes, input);
    if (Largest == 0) {
      factors = hn::IfNegativeThenNegOrUndefIfZero(sizes, factors);
      sizes = hn::Abs(sizes);
    }
    const auto pairs =
        hn::SatWidenMulPairwiseAdd(shorts, hn::BitCast(unsigned_bytes, sizes), factors);
    return pinned(hn::BitCast(ints, hn::Add(hn::BitCast(shorts, run), pairs)));
  }

  // Keeps the compiler from putting off the additions, which takes more registers than there are.
  static HWY_INLINE Ints pinned(Ints sum) {
    asm("" : "+x"(sum.raw));
    return sum;
  }
};

#else

inline constexpr int dot_vectors = 4;
inline constexpr int dot_tokens = 4;

template <int Largest>
struct ByteDot {
  static constexpr int steps = 8;
  static constexpr int added = 0;

  static HWY_INLINE Words operand(Words quants) { return quants; }
  static HWY_INLINE Ints begin(Ints total) { return total; }
  static HWY_INLINE Ints end(Ints run, Ints /*total*/) { return run; }

  // Highway has this instruction only in a target that the cross compiler, GCC 12, lacks.
  static HWY_INLINE Ints step(Ints run, Words quants, Ints input) {
    return Ints(
        vdotq_s32(run.raw, vreinterpretq_s8_u32(quants.raw), vreinterpretq_s8_s32(input.raw)));
  }
};

#endif

}  // namespace baton::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
