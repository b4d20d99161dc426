#pragma once

#include "runtime/kernels/simd/vectors.hpp"

HWY_BEFORE_NAMESPACE();
namespace baton::HWY_NAMESPACE {

inline constexpr int vector_registers = HWY_TARGET == HWY_AVX2 ? 16 : 32;

// Rows that are some way apart.
template <typename Value>
struct Rows {
  Value* data;
  std::ptrdiff_t stride;

  HWY_INLINE Value* operator[](std::ptrdiff_t row) const { return data + row * stride; }
};

// sums[t][lane] += the sum over k, in order, of factors[t][k] x terms.vector(k, ...)[lane], for the
// lanes of `V` vectors. It calls terms.prefetch(k) on the way.
template <int V>
struct FloatTile {
  static constexpr int width = V * lanes;
  static constexpr int most_rows = vector_registers * 3 / 4 / V;

  template <int T, typename Terms>
  static HWY_NOINLINE void run(int first, Terms terms, int depth, Rows<const float> factors,
                               Rows<float> sums) {
    Floats parts[T][V];
    BATON_UNROLLED for (int t = 0; t < T; ++t) {
      BATON_UNROLLED for (int v = 0; v < V; ++v) parts[t][v] = hn::Zero(floats);
    }
    factors.data = factors[first];
    for (int k = 0; k < depth; ++k) {
      terms.prefetch(k);
      Floats term[V];
      BATON_UNROLLED for (int v = 0; v < V; ++v) term[v] = terms.vector(k, v);
      BATON_UNROLLED for (int t = 0; t < T; ++t) {
        const Floats factor = hn::Set(floats, factors[t][k]);
        BATON_UNROLLED for (int v = 0; v < V; ++v) parts[t][v] =
            hn::MulAdd(factor, term[v], parts[t][v]);
      }
    }
    BATON_UNROLLED for (int t = 0; t < T; ++t) {
      BATON_UNROLLED for (int v = 0; v < V; ++v) {
        float* at = sums[first + t] + v * lanes;
        hn::Store(hn::Add(parts[t][v], hn::Load(floats, at)), floats, at);
      }
    }
  }
};

// The floating-point types: each loads a vector of its values.
struct F32 {
  static constexpr int size = 4;
  static HWY_INLINE Floats load(const std::byte* at) { return hn::BitCast(floats, load_words(at)); }
};

struct F16 {
  static constexpr int size = 2;
  static HWY_INLINE Floats load(const std::byte* at) { return load_halves(at); }
};

struct Bf16 {
  static constexpr int size = 2;
  static HWY_INLINE Floats load(const std::byte* at) {
    const Words bits = hn::PromoteTo(words, load_narrow<std::uint16_t>(at));
    return hn::BitCast(floats, hn::ShiftLeft<16>(bits));
  }
};

}  // namespace baton::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
