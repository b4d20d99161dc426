// OpenAI's gpt-oss: a window in every other layer, attention sinks, and experts with biases.

#include "runtime/model/architecture.hpp"
#include "runtime/model/layers/attention.hpp"
#include "runtime/model/layers/routed_feed_forward.hpp"

namespace baton {
namespace {

// The file has neither constant.
Tensor clamped_swiglu(ggml_context* context, Tensor gate, Tensor up) {
  constexpr float steepness = 1.702F;
  constexpr float limit = 7;
  return ggml_swiglu_oai(context, gate, up, steepness, limit);
}

Tensor layer(LayerBuilder& b, Tensor x) {
  const auto [queries, keys, values] = project_heads(b, b.rms_norm("attn_norm", x));
  x = attention(b, {rope(b, queries, RopePairs::halves), rope(b, keys, RopePairs::halves), values},
                x);
  Tensor normed = b.rms_norm("post_attention_norm", x);
  const FeedForwardStyle style{clamped_swiglu, InnerScales::nvfp4_only};
  return b.add(mix_experts(b, normed, choose_experts(b, normed), style), x);
}

void configure(Hyperparameters& model) {
  model.routing.gate = Routing::Gate::softmax_of_chosen;
  model.routing.normalises = false;
  for (int layer = 0; layer < model.layers; ++layer) {
    AttentionSettings& attention = model.attention[layer];
    attention.has_sinks = true;
    attention.rope.takes_divisors = false;
    if (model.caches[layer].kind == CacheKind::windowed)
      attention.rope.base = model.settings.real("rope.freq_base_swa", attention.rope.base);
  }
}

}  // namespace

const Architecture gpt_oss_architecture{.name = "gpt-oss",
                                        .layer = layer,
                                        .configure = configure,
                                        .other_caches = {CacheKind::windowed}};

}  // namespace baton
