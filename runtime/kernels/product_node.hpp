#pragma once

#include "runtime/kernels/kernel_set.hpp"

namespace baton {

// As ggml_mul_mat(), or with `choices` as ggml_mul_mat_id(). It is ggml's own if `set` is null or
// does not take the matrices, which may be packed or not. `x` is F32.
ggml_tensor* product_node(ggml_context* context, const KernelSet* set, ggml_tensor* matrices,
                          ggml_tensor* x, ggml_tensor* choices = nullptr);

}  // namespace baton
