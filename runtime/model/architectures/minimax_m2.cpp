// MiniMax-M2 and its revisions.

#include "runtime/model/architecture.hpp"
#include "runtime/model/layers/attention.hpp"
#include "runtime/model/layers/routed_feed_forward.hpp"

namespace baton {
namespace {

// The norm is over all of a token's heads together.
Tensor normed_and_rotated(LayerBuilder& b, std::string_view norm, Tensor heads) {
  Tensor rows =
      ggml_view_2d(b.context(), heads, heads->ne[0] * heads->ne[1], heads->ne[2], heads->nb[2], 0);
  Tensor normed = ggml_reshape_3d(b.context(), b.rms_norm(norm, rows), heads->ne[0], heads->ne[1],
                                  heads->ne[2]);
  return rope(b, normed, RopePairs::halves);
}

Tensor layer(LayerBuilder& b, Tensor x) {
  QueryKeyValue heads = project_heads(b, b.rms_norm("attn_norm", x));
  heads.queries = normed_and_rotated(b, "attn_q_norm", heads.queries);
  heads.keys = normed_and_rotated(b, "attn_k_norm", heads.keys);
  x = attention(b, heads, x);
  return b.add(feed_forward(b, b.rms_norm("ffn_norm", x), {.scales = InnerScales::nvfp4_only}), x);
}

void configure(Hyperparameters& model) {
  configure_gate(model, Routing::Gate::sigmoid);
  model.routing.normalises = true;  // whatever the file says
}

}  // namespace

const Architecture minimax_m2_architecture{"minimax-m2", layer, configure};

}  // namespace baton
