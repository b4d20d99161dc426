// Quantised weights times inputs that are rounded to bytes. A lane is a row, and it adds its groups
// in order, so no sum depends on the tile that makes it.

#include "runtime/kernels/simd/block_formats.hpp"
#include "runtime/kernels/simd/byte_dot.hpp"
#include "runtime/kernels/simd/parts.hpp"

HWY_BEFORE_NAMESPACE();
namespace baton::HWY_NAMESPACE {
namespace {

constexpr int tile_rows = dot_vectors * lanes;

template <Quantisation Q>
struct ByteRecord {
  static constexpr int groups = slab_values / Q.group;
  static constexpr int offset = Q.offset + ByteDot<Q.largest>::added;

  std::int8_t bytes[slab_values];
  float scales[Q.scales_input_by_group ? groups : 1];

  // Each group's sum, for the weights' minimums; or else what their offset takes from its product.
  std::conditional_t<Q.has_minimum, float, std::int32_t> sums[groups];
};

template <Quantisation Q>
void round_to_bytes(const float* input, int values, ByteRecord<Q>& record) {
  constexpr int block = Q.scales_input_by_group ? Q.group : slab_values;
  constexpr float least_size = 1e-30F;  // below this, the inverse could overflow
  for (int first = 0; first < values; first += block) {
    Floats sizes = hn::Zero(floats);
    BATON_UNROLLED for (int i = 0; i < block; i += lanes) sizes =
        hn::Max(sizes, hn::Abs(hn::LoadU(floats, input + first + i)));
    const float size = std::max(hn::ReduceMax(floats, sizes), least_size);
    record.scales[first / block] = size / 127;
    const Floats inverse = hn::Set(floats, 127 / size);
    for (int group = first; group < first + block; group += Q.group) {
      Ints sums = hn::Zero(ints);
      BATON_UNROLLED for (int i = 0; i < Q.group; i += lanes) {
        const Ints rounded = hn::NearestInt(hn::Mul(hn::LoadU(floats, input + group + i), inverse));
        hn::StoreU(hn::DemoteTo(narrow<std::int8_t>, rounded), narrow<std::int8_t>,
                   record.bytes + group + i);
        sums = hn::Add(sums, rounded);
      }
      if (!Q.has_minimum) sums = hn::Mul(sums, hn::Set(ints, -record.offset));
      record.sums[group / Q.group] = hn::ReduceSum(ints, sums);
    }
  }
}

// A tile's weights, unpacked as they are used.
template <typename Format>
struct PackedWeights {
  static constexpr Quantisation quantisation = Format::quantisation;
  static constexpr int prefetched = panel_rows * Format::packing.bytes(slab_values);

  HWY_INLINE explicit PackedWeights(const Slab& from) : slab(from) {
    BATON_UNROLLED for (int v = 0; v < dot_vectors; ++v)
        Format::read_scales(slab.from_row(v * lanes), scales[v]);
  }

  HWY_INLINE Words quants(int vector, int group, int step) const {
    return ByteDot<quantisation.largest>::operand(
        Format::quants(slab.from_row(vector * lanes), group, step));
  }

  Slab slab;
  GroupScales scales[dot_vectors];
};

// Unpacked once, for more tokens than a tile has.
template <typename Format>
struct UnpackedWeights : PackedWeights<Format> {
  static constexpr int steps = Format::quantisation.group / 4;

  HWY_INLINE explicit UnpackedWeights(const Slab& from) : PackedWeights<Format>(from) {
    for (int group = 0; group < from.values / Format::quantisation.group; ++group) {
      BATON_UNROLLED for (int step = 0; step < steps; ++step) {
        BATON_UNROLLED for (int v = 0; v < dot_vectors; ++v) bytes[group][step][v] =
            PackedWeights<Format>::quants(v, group, step);
      }
    }
  }

  HWY_INLINE Words quants(int vector, int group, int step) const {
    return bytes[group][step][vector];
  }

  Words bytes[slab_values / Format::quantisation.group][steps][dot_vectors];
};

template <typename Weights>
struct Tile {
  static constexpr Quantisation q = Weights::quantisation;
  using Record = ByteRecord<q>;
  using Dot = ByteDot<q.largest>;

  template <int T>
  static HWY_INLINE void dot_group(const Weights& weights, const Record* inputs, int group,
                                   Ints (&dots)[T][dot_vectors]) {
    constexpr int steps = std::min(Dot::steps, q.group / 4);
    BATON_UNROLLED for (int t = 0; t < T; ++t) {
      const Ints start = hn::Set(ints, Record::offset != 0 ? inputs[t].sums[group] : 0);
      BATON_UNROLLED for (int v = 0; v < dot_vectors; ++v) dots[t][v] = start;
    }
    BATON_UNROLLED for (int first = 0; first < q.group / 4; first += steps) {
      Ints runs[T][dot_vectors];
      BATON_UNROLLED for (int step = first; step < first + steps; ++step) {
        Words quants[dot_vectors];
        BATON_UNROLLED for (int v = 0; v < dot_vectors; ++v) quants[v] =
            weights.quants(v, group, step);
        BATON_UNROLLED for (int t = 0; t < T; ++t) {
          std::int32_t four = 0;
          std::memcpy(&four, inputs[t].bytes + group * q.group + 4 * step, sizeof four);
          BATON_UNROLLED for (int v = 0; v < dot_vectors; ++v) {
            if (step == first) runs[t][v] = Dot::begin(dots[t][v]);
            runs[t][v] = Dot::step(runs[t][v], quants[v], hn::Set(ints, four));
            if (step == first + steps - 1) dots[t][v] = Dot::end(runs[t][v], dots[t][v]);
          }
        }
      }
    }
  }

  template <int T>
  static HWY_NOINLINE void run(int first, const Weights& weights, const Record* inputs, float* sums,
                               const std::byte* ahead) {
    constexpr int prefetched = Weights::prefetched * tile_rows / panel_rows / Record::groups;
    inputs += first;
    Floats parts[T][dot_vectors];
    BATON_UNROLLED for (int t = 0; t < T; ++t) {
      BATON_UNROLLED for (int v = 0; v < dot_vectors; ++v) parts[t][v] = hn::Zero(floats);
    }
    const int groups = q.scales_input_by_group ? weights.slab.values / q.group : Record::groups;
    for (int group = 0; group < groups; ++group) {
      prefetch<prefetched>(ahead + group * prefetched);
      Ints dots[T][dot_vectors];
      dot_group<T>(weights, inputs, group, dots);
      BATON_UNROLLED for (int t = 0; t < T; ++t) {
        BATON_UNROLLED for (int v = 0; v < dot_vectors; ++v) {
          Floats scale = weights.scales[v].scales[group];
          if (q.scales_input_by_group)
            scale = hn::Mul(scale, hn::Set(floats, inputs[t].scales[group]));
          parts[t][v] = hn::MulAdd(hn::ConvertTo(floats, dots[t][v]), scale, parts[t][v]);
          if (q.has_minimum) {
            parts[t][v] = hn::NegMulAdd(weights.scales[v].minimums[group],
                                        hn::Set(floats, inputs[t].sums[group]), parts[t][v]);
          }
        }
      }
    }
    BATON_UNROLLED for (int t = 0; t < T; ++t) {
      const Floats scale = hn::Set(floats, q.scales_input_by_group ? 1 : inputs[t].scales[0]);
      BATON_UNROLLED for (int v = 0; v < dot_vectors; ++v) {
        float* at = sums + (first + t) * panel_rows + v * lanes;
        hn::Store(hn::MulAdd(parts[t][v], scale, hn::Load(floats, at)), floats, at);
      }
    }
  }
};

template <typename Format>
struct BlockProduct {
  static constexpr Packing packing = Format::packing;
  using Record = ByteRecord<Format::quantisation>;

  static HWY_INLINE void prepare(const float* input, int values, Record& record) {
    round_to_bytes(input, values, record);
  }

  static HWY_INLINE void add(const Slab& slab, const Record* inputs, int tokens, float* sums,
                             const std::byte* ahead) {
    for (int row = 0; row < panel_rows; row += tile_rows) {
      const std::byte* share = ahead + row * packing.bytes(slab_values);
      const int whole = tokens > dot_tokens ? tokens / dot_tokens * dot_tokens : 0;
      if (whole == 0) {
        const PackedWeights<Format> weights(slab.from_row(row));
        cover<Tile<PackedWeights<Format>>, dot_tokens>(0, tokens, weights, inputs, sums + row,
                                                       share);
        continue;
      }
      const UnpackedWeights<Format> weights(slab.from_row(row));
      for (int first = 0; first < whole; first += dot_tokens) {
        Tile<UnpackedWeights<Format>>::template run<dot_tokens>(first, weights, inputs, sums + row,
                                                                share);
      }
      cover<Tile<PackedWeights<Format>>, dot_tokens>(whole, tokens, weights, inputs, sums + row,
                                                     share);
    }
  }
};

}  // namespace

std::vector<MatrixKernels> block_products() {
  return {matrix_kernels<BlockProduct<Q4K>>(GGML_TYPE_Q4_K),
          matrix_kernels<BlockProduct<Q5K>>(GGML_TYPE_Q5_K),
          matrix_kernels<BlockProduct<Q6K>>(GGML_TYPE_Q6_K),
          matrix_kernels<BlockProduct<Q80>>(GGML_TYPE_Q8_0),
          matrix_kernels<BlockProduct<Q40>>(GGML_TYPE_Q4_0),
          matrix_kernels<BlockProduct<Q50>>(GGML_TYPE_Q5_0),
          matrix_kernels<BlockProduct<Iq4Xs>>(GGML_TYPE_IQ4_XS),
          matrix_kernels<BlockProduct<Iq4Nl>>(GGML_TYPE_IQ4_NL),
          matrix_kernels<BlockProduct<Mxfp4>>(GGML_TYPE_MXFP4)};
}

}  // namespace baton::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
