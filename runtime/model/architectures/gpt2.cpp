#include "runtime/model/architecture.hpp"
#include "runtime/model/layers/attention.hpp"
#include "runtime/model/layers/feed_forward.hpp"

namespace baton {
namespace {

Tensor embed(LayerBuilder& b) { return b.add(b.token_embedding(), b.position_embedding()); }

Tensor layer(LayerBuilder& b, Tensor x) {
  x = attention(b, project_heads(b, b.layer_norm("attn_norm", x)), x);
  return b.add(gelu_feed_forward(b, b.layer_norm("ffn_norm", x), InnerScales::nvfp4_only), x);
}

Tensor head(LayerBuilder& b, Tensor x) { return b.logits(b.layer_norm("output_norm", x)); }

}  // namespace

const Architecture gpt2_architecture{.name = "gpt2", .layer = layer, .embed = embed, .head = head};

}  // namespace baton
