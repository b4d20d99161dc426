#pragma once

#include "runtime/kernels/kernel_set.hpp"

// Operations on whole rows of F32 tensors. Each is made of ggml's own if `set` is null.
namespace baton {

// The RMS norm of each row, times `gains` unless that is null.
ggml_tensor* norm_node(ggml_context* context, const KernelSet* set, ggml_tensor* x, float epsilon,
                       ggml_tensor* gains = nullptr);

// Each token's rows, weighted and added. `rows` is width x count x tokens, and `weights` is
// count x tokens.
ggml_tensor* mix_node(ggml_context* context, const KernelSet* set, ggml_tensor* rows,
                      ggml_tensor* weights);

// Each row times its own factor. Both tensors are contiguous.
ggml_tensor* scale_node(ggml_context* context, const KernelSet* set, ggml_tensor* x,
                        ggml_tensor* factors);

// As ggml_dsv4_hc_post(): each of a token's new streams is a share of `x` plus a mix of the old.
ggml_tensor* remix_node(ggml_context* context, const KernelSet* set, ggml_tensor* x,
                        ggml_tensor* streams, ggml_tensor* shares, ggml_tensor* mixing);

}  // namespace baton
