#include "runtime/model/architecture.hpp"

namespace baton {
namespace {

Tensor embed(LayerBuilder& b) { return b.add(b.token_embedding(), b.position_embedding()); }

Tensor layer(LayerBuilder& b, Tensor x) {
  x = b.attention(b.project_heads(b.layer_norm("attn_norm", x)), x);
  return b.add(b.gelu_feed_forward(b.layer_norm("ffn_norm", x), InnerScales::nvfp4_only), x);
}

Tensor head(LayerBuilder& b, Tensor x) { return b.logits(b.layer_norm("output_norm", x)); }

}  // namespace

const Architecture gpt2_architecture{"gpt2", embed, layer, head};

}  // namespace baton
