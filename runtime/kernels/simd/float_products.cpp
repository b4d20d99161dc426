// Floating-point weights times inputs that stay F32.

#include "runtime/kernels/simd/float_tile.hpp"
#include "runtime/kernels/simd/panel.hpp"
#include "runtime/kernels/simd/parts.hpp"

HWY_BEFORE_NAMESPACE();
namespace baton::HWY_NAMESPACE {
namespace {

constexpr int slab_values = 128;
using Tile = FloatTile<lanes == 4 ? 4 : 2>;

template <typename Type>
struct Columns {
  static constexpr int column_bytes = panel_rows * Type::size;

  HWY_INLINE Floats vector(int k, int v) const {
    return Type::load(data + k * column_bytes + v * lanes * Type::size);
  }
  HWY_INLINE void prefetch(int k) const {
    HWY_NAMESPACE::prefetch<column_bytes>(ahead + k * column_bytes);
  }

  const std::byte* data;
  const std::byte* ahead;
};

template <typename Type>
struct FloatProduct {
  static constexpr Packing packing{slab_values, 4 / Type::size, 4, 0, 0, Type::size};
  using Record = std::array<float, slab_values>;

  static HWY_INLINE void prepare(const float* input, int values, Record& record) {
    std::copy_n(input, values, record.data());
  }

  static HWY_INLINE void add(const Slab& slab, const Record* inputs, int tokens, float* sums,
                             const std::byte* ahead) {
    for (int row = 0; row < panel_rows; row += Tile::width) {
      cover<Tile, Tile::most_rows>(0, tokens, Columns<Type>{slab.data + row * Type::size, ahead},
                                   slab.values, Rows<const float>{inputs->data(), slab_values},
                                   Rows<float>{sums + row, panel_rows});
    }
  }
};

}  // namespace

std::vector<MatrixKernels> float_products() {
  return {matrix_kernels<FloatProduct<F32>>(GGML_TYPE_F32),
          matrix_kernels<FloatProduct<F16>>(GGML_TYPE_F16),
          matrix_kernels<FloatProduct<Bf16>>(GGML_TYPE_BF16)};
}

}  // namespace baton::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
