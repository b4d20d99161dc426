// Llama, and the Qwen models that differ from it only in how they prepare queries and keys.

#include "runtime/model/architecture.hpp"

namespace baton {
namespace {

enum class HeadNorm { none, rms };

Tensor embed(LayerBuilder& b) { return b.token_embedding(); }

template <RopePairs Pairs, HeadNorm Norm>
Tensor layer(LayerBuilder& b, Tensor x) {
  auto [queries, keys, values] = b.project_heads(b.rms_norm("attn_norm", x));
  if constexpr (Norm == HeadNorm::rms) {
    queries = b.rms_norm("attn_q_norm", queries);
    keys = b.rms_norm("attn_k_norm", keys);
  }
  x = b.attention({b.rope(queries, Pairs), b.rope(keys, Pairs), values}, x);
  return b.add(b.swiglu_feed_forward(b.rms_norm("ffn_norm", x)), x);
}

Tensor head(LayerBuilder& b, Tensor x) { return b.logits(b.rms_norm("output_norm", x)); }

}  // namespace

const Architecture llama_architecture{"llama", embed, layer<RopePairs::adjacent, HeadNorm::none>,
                                      head};
const Architecture qwen2_architecture{"qwen2", embed, layer<RopePairs::halves, HeadNorm::none>,
                                      head};
const Architecture qwen3_architecture{"qwen3", embed, layer<RopePairs::halves, HeadNorm::rms>,
                                      head};

}  // namespace baton
