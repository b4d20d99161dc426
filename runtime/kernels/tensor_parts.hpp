#pragma once

#include <ggml.h>

#include <cstddef>
#include <cstdint>

namespace baton {

// Views of a matrix.
inline ggml_tensor* some_rows(ggml_context* context, ggml_tensor* all, std::int64_t first,
                              std::int64_t count) {
  if (count == all->ne[1]) return all;
  return ggml_view_2d(context, all, all->ne[0], count, all->nb[1], first * all->nb[1]);
}

inline ggml_tensor* some_columns(ggml_context* context, ggml_tensor* all, std::int64_t first,
                                 std::int64_t count) {
  return ggml_view_2d(context, all, count, all->ne[1], all->nb[1], first * all->nb[0]);
}

// Of a tensor in host memory.
template <typename Value = std::byte>
Value* row_of(const ggml_tensor& tensor, std::int64_t row, std::int64_t plane = 0) {
  return reinterpret_cast<Value*>(static_cast<std::byte*>(tensor.data) + row * tensor.nb[1] +
                                  plane * tensor.nb[2]);
}

}  // namespace baton
