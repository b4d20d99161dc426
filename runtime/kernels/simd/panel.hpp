#pragma once

// Packs a panel and walks its slabs, for any format. See Packing for the layout.

#include "runtime/kernels/simd/vectors.hpp"

HWY_BEFORE_NAMESPACE();
namespace baton::HWY_NAMESPACE {

inline constexpr int word_row_bytes = 4 * panel_rows;

// Beyond the next slab, which is needed all at once. It covers the latency of memory.
inline constexpr int prefetch_distance = 2048;

// A packed slab, seen from one of its rows: that row is the first lane.
struct Slab {
  const std::byte* data;
  int values;
  int row = 0;

  HWY_INLINE Slab from_row(int first) const { return {data, values, row + first}; }
  HWY_INLINE Words word(int i) const { return load_words(data + i * word_row_bytes + 4 * row); }

  template <Packing P>
  HWY_INLINE const std::byte* scale(int block) const {
    const int blocks = values / P.block_values;
    return data + panel_rows * blocks * P.words_bytes() +
           (block * panel_rows + row) * P.scale_bytes;
  }
};

// `count` words of each of a panel's rows. Meanwhile it prefetches what lies `ahead` of them.
inline void transpose_words(const std::byte* const* rows, int count, std::size_t ahead,
                            std::byte* into) {
  for (int row = 0; row < panel_rows; row += lanes) {
    for (int word = 0; word < count; word += lanes) {
      const int taken = std::min(lanes, count - word);
      Words square[lanes];
      if (taken == lanes) {
        BATON_UNROLLED for (int i = 0; i < lanes; ++i) {
          square[i] = load_words(rows[row + i] + 4 * word);
          prefetch<1>(rows[row + i] + 4 * word + ahead);
        }
      } else {
        BATON_UNROLLED for (int i = 0; i < lanes; ++i) {
          const auto* at = reinterpret_cast<const std::uint32_t*>(rows[row + i]) + word;
          square[i] = hn::LoadN(words, at, taken);
        }
      }
      transpose(square);
      BATON_UNROLLED for (int i = 0; i < lanes; ++i) {
        if (i < taken) store_words(square[i], into + (word + i) * word_row_bytes + 4 * row);
      }
    }
  }
}

// Turns each row of words into a row of their low halves and a row of their high halves.
inline void split_words(std::byte* slab, int count) {
  constexpr hn::ScalableTag<std::uint16_t> halves;
  constexpr int pairs = panel_rows / lanes / 2;
  for (std::byte* at = slab; at < slab + count * word_row_bytes; at += word_row_bytes) {
    Words split[2 * pairs];
    BATON_UNROLLED for (int i = 0; i < pairs; ++i) {
      const auto first = hn::BitCast(halves, load_words(at + 2 * i * sizeof(Words)));
      const auto second = hn::BitCast(halves, load_words(at + (2 * i + 1) * sizeof(Words)));
      split[i] = hn::BitCast(words, hn::ConcatEven(halves, second, first));
      split[pairs + i] = hn::BitCast(words, hn::ConcatOdd(halves, second, first));
    }
    BATON_UNROLLED for (int i = 0; i < 2 * pairs; ++i)
        store_words(split[i], at + i * sizeof(Words));
  }
}

// Rows past the last repeat it.
template <Packing P>
void pack_slab(const std::byte* rows, std::size_t stride, int row_count, int values,
               std::byte* into) {
  const int blocks = values / P.block_values;
  const int count = blocks * P.words_bytes() / 4;
  alignas(4) std::byte joined[panel_rows][P.bytes(P.slab_values) / 4 * 4];
  const std::byte* starts[panel_rows];
  std::byte* scales = into + count * word_row_bytes;
  for (int row = 0; row < panel_rows; ++row) {
    const std::byte* block = rows + std::min(row, row_count - 1) * stride;
    starts[row] = P.scale_bytes > 0 ? joined[row] : block;
    for (int i = 0; P.scale_bytes > 0 && i < blocks; ++i, block += P.block_bytes) {
      std::memcpy(&joined[row][i * P.words_bytes()], block + P.words_offset(), P.words_bytes());
      std::memcpy(scales + (i * panel_rows + row) * P.scale_bytes, block + P.scale_offset,
                  P.scale_bytes);
    }
  }
  transpose_words(starts, count, 0, into);
  if (P.word_bytes == 2) split_words(into, count);
}

template <Packing P>
HWY_INLINE int values_from(std::int64_t first, std::int64_t width) {
  return static_cast<int>(std::min<std::int64_t>(P.slab_values, width - first));
}

template <Packing P>
void pack_panel(const std::byte* rows, std::int64_t width, std::byte* panel) {
  for (std::int64_t first = 0; first < width; first += P.slab_values) {
    pack_slab<P>(rows + P.bytes(first), P.bytes(width), panel_rows, values_from<P>(first, width),
                 panel + panel_rows * P.bytes(first));
  }
}

// `Product` has a Record for a slab of one token, and add(), which adds a slab's part to the sums
// and meanwhile prefetches a slab's worth of bytes from `ahead`.
template <typename Product>
void multiply_panel(const PanelProduct& job) {
  constexpr Packing packing = Product::packing;
  constexpr std::size_t slab_bytes = packing.bytes(packing.slab_values);
  alignas(line_bytes) std::byte packed[panel_rows * slab_bytes];
  const auto* inputs = reinterpret_cast<const typename Product::Record*>(job.inputs);
  std::fill_n(job.sums, job.tokens * panel_rows, 0.0F);
  for (std::int64_t first = 0; first < job.width; first += packing.slab_values) {
    Slab slab{packed, values_from<packing>(first, job.width)};
    const std::byte* ahead = job.weights + panel_rows * packing.bytes(first);
    if (job.row_stride == 0) {
      slab.data = ahead;
      ahead += panel_rows * slab_bytes + prefetch_distance;
    } else {
      pack_slab<packing>(job.weights + packing.bytes(first), job.row_stride, job.rows, slab.values,
                         packed);
      ahead += panel_rows * job.row_stride;
    }
    Product::add(slab, inputs, job.tokens, job.sums, ahead);
    inputs += job.tokens;
  }
}

template <typename Product>
void prepare_input(const float* input, std::int64_t width, std::byte* records, std::size_t stride) {
  for (std::int64_t first = 0; first < width; first += Product::packing.slab_values) {
    Product::prepare(input + first, values_from<Product::packing>(first, width),
                     *reinterpret_cast<typename Product::Record*>(records));
    records += stride;
  }
}

template <typename Product>
MatrixKernels matrix_kernels(ggml_type type) {
  return {type,
          Product::packing,
          sizeof(typename Product::Record),
          pack_panel<Product::packing>,
          prepare_input<Product>,
          multiply_panel<Product>};
}

}  // namespace baton::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
