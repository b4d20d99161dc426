#pragma once

#include <functional>

#include "runtime/model/layer_builder.hpp"

namespace baton {

// Joins a gate and an up projection.
using GatedActivation = std::function<Tensor(ggml_context*, Tensor gate, Tensor up)>;

// Which feed-forward matrices take their ".scale" tensor. For some architectures llama.cpp reads
// none; baton follows it, except for NVFP4, whose values mean nothing unscaled.
enum class InnerScales { all, nvfp4_only };

struct FeedForwardStyle {
  GatedActivation activation = ggml_swiglu_split;
  InnerScales scales = InnerScales::all;
  std::string_view suffix;  // "_shexp" for a shared expert
};

enum class ExpertKind { routed, shared };

// SwiGLU within the layer's limit for such experts, if the file gives one.
GatedActivation clamped_swiglu(const Settings& settings, ExpertKind kind);

// Whether the matrix has a ".scale" tensor that counts. One that does not is accounted for.
bool takes_scale(const LayerBuilder& b, std::string_view name, InnerScales scales);

Tensor gated_feed_forward(LayerBuilder& b, Tensor x, const FeedForwardStyle& style = {});
Tensor gelu_feed_forward(LayerBuilder& b, Tensor x, InnerScales scales);

}  // namespace baton
