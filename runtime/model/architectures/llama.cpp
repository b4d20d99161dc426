// Llama, and the Qwen models that differ little from it.

#include "runtime/model/architecture.hpp"

namespace baton {
namespace {

struct Variant {
  RopePairs pairs;
  bool normed_heads = false;
  InnerScales scales = InnerScales::all;
};

constexpr Variant llama{RopePairs::adjacent};
constexpr Variant qwen2{.pairs = RopePairs::halves, .scales = InnerScales::nvfp4_only};
constexpr Variant qwen3{.pairs = RopePairs::halves, .normed_heads = true};

Tensor embed(LayerBuilder& b) { return b.token_embedding(); }

template <Variant V>
Tensor layer(LayerBuilder& b, Tensor x) {
  auto [queries, keys, values] = b.project_heads(b.rms_norm("attn_norm", x));
  if constexpr (V.normed_heads) {
    queries = b.rms_norm("attn_q_norm", queries);
    keys = b.rms_norm("attn_k_norm", keys);
  }
  x = b.attention({b.rope(queries, V.pairs), b.rope(keys, V.pairs), values}, x);
  return b.add(b.swiglu_feed_forward(b.rms_norm("ffn_norm", x), V.scales), x);
}

Tensor head(LayerBuilder& b, Tensor x) { return b.logits(b.rms_norm("output_norm", x)); }

}  // namespace

const Architecture llama_architecture{"llama", embed, layer<llama>, head};
const Architecture qwen2_architecture{"qwen2", embed, layer<qwen2>, head};
const Architecture qwen3_architecture{"qwen3", embed, layer<qwen3>, head};

}  // namespace baton
