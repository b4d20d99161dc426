#pragma once

#include "runtime/kernels/kernel_set.hpp"

namespace baton {

// Notes that the tensor's data is, or will be, packed for `kernels`, unless that is null. Only the
// nodes of this folder may then read it, and a view of it must keep its panels whole.
void mark_packed(ggml_tensor& matrix, const MatrixKernels* kernels);

// Null unless it is marked.
const MatrixKernels* packed_for(const ggml_tensor& matrix);

// Packs rows where they lie. They must start at a panel of one matrix, and end at another or with
// it.
void pack_rows(const MatrixKernels& kernels, std::int64_t width, std::span<std::byte> rows);

// As ggml_get_rows(), of one matrix that may be packed.
ggml_tensor* rows_node(ggml_context* context, ggml_tensor* matrix, ggml_tensor* numbers);

}  // namespace baton
