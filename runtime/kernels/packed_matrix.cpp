#include "runtime/kernels/packed_matrix.hpp"

#include <algorithm>
#include <array>
#include <cstring>

namespace baton {
namespace {

void unpack_row(const Packing& packing, const std::byte* panel, int row, std::int64_t width,
                std::byte* into) {
  for (std::int64_t first = 0; first < width; first += packing.slab_values) {
    const std::int64_t blocks =
        std::min<std::int64_t>(packing.slab_values, width - first) / packing.block_values;
    const auto take = [&](int size, std::byte* to) {
      std::memcpy(to, panel + row * size, size);
      panel += panel_rows * size;
    };
    for (std::int64_t block = 0; block < blocks; ++block) {
      std::byte* words = into + block * packing.block_bytes + packing.words_offset();
      for (int at = 0; at < packing.words_bytes(); at += packing.word_bytes)
        take(packing.word_bytes, words + at);
    }
    for (std::int64_t block = 0; block < blocks; ++block, into += packing.block_bytes)
      take(packing.scale_bytes, into + packing.scale_offset);
  }
}

void look_up_rows(ggml_tensor* result, int thread, int threads, void* /*unused*/) {
  const ggml_tensor& matrix = *result->src[0];
  const auto* numbers = static_cast<const std::int32_t*>(result->src[1]->data);
  const std::int64_t width = matrix.ne[0];
  std::vector<std::byte> unpacked(matrix.nb[1]);
  for (std::int64_t i = thread; i < result->ne[1]; i += threads) {
    const int in_panel = numbers[i] % panel_rows;
    const std::byte* row = static_cast<std::byte*>(matrix.data) + numbers[i] * matrix.nb[1];
    if (numbers[i] - in_panel + panel_rows <= matrix.ne[1]) {
      unpack_row(packed_for(matrix)->packing, row - in_panel * matrix.nb[1], in_panel, width,
                 unpacked.data());
      row = unpacked.data();
    }
    float* values = static_cast<float*>(result->data) + i * width;
    if (matrix.type == GGML_TYPE_F32) {
      std::memcpy(values, row, matrix.nb[1]);
    } else {
      ggml_get_type_traits(matrix.type)->to_float(row, values, width);
    }
  }
}

}  // namespace

// The CPU back end leaves `extra` alone in its plain buffers.
void mark_packed(ggml_tensor& matrix, const MatrixKernels* kernels) {
  matrix.extra = const_cast<MatrixKernels*>(kernels);
}

const MatrixKernels* packed_for(const ggml_tensor& matrix) {
  const ggml_tensor& whole = matrix.view_src != nullptr ? *matrix.view_src : matrix;
  for (const KernelSet& set : kernel_sets()) {
    const MatrixKernels* kernels = kernels_for(&set, matrix.type, matrix.ne[0]);
    if (kernels != nullptr && kernels == whole.extra) return kernels;
  }
  return nullptr;
}

void pack_rows(const MatrixKernels& kernels, std::int64_t width, std::span<std::byte> rows) {
  const std::size_t panel_bytes = panel_rows * kernels.packing.bytes(width);
  std::vector<std::byte> copy;
  for (; rows.size() >= panel_bytes; rows = rows.subspan(panel_bytes)) {
    copy.assign(rows.data(), rows.data() + panel_bytes);
    kernels.pack(copy.data(), width, rows.data());
  }
}

ggml_tensor* rows_node(ggml_context* context, ggml_tensor* matrix, ggml_tensor* numbers) {
  if (packed_for(*matrix) == nullptr) return ggml_get_rows(context, matrix, numbers);
  std::array inputs{matrix, numbers};
  return ggml_custom_4d(context, GGML_TYPE_F32, matrix->ne[0], numbers->ne[0], 1, 1, inputs.data(),
                        inputs.size(), look_up_rows, GGML_N_TASKS_MAX, nullptr);
}

}  // namespace baton
