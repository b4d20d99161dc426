#pragma once

#include <vector>

#include "runtime/model/layers/feed_forward.hpp"

namespace baton {

// The feed-forward network of a layer's routed experts, whether they are resident or paged.
struct ExpertNetwork {
  struct Projection {
    const TensorInfo* stored = nullptr;  // inputs x outputs x experts
    Tensor matrices = nullptr;
    Tensor scales = nullptr;  // these two have a row for each expert, or are null
    Tensor biases = nullptr;
  };

  // The gate, the up projection and the down projection. The first two may be one, in that order.
  std::vector<Projection> projections;
  GatedActivation activation = ggml_swiglu_split;
  const KernelSet* kernels = nullptr;
  int first_expert = 0;  // that `matrices` has; the scales and biases are of all

  // `experts` is choices x tokens, and `places` says where each of those is among `matrices`, or -1
  // if it is not, which gives a row of no meaning. The result is width x choices x tokens.
  Tensor apply(ggml_context* context, Tensor x, Tensor experts, Tensor places) const;
};

}  // namespace baton
