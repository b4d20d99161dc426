// Llama, Mixtral, and the Mistral and Qwen models that differ little from them.

#include <cmath>

#include "runtime/model/architecture.hpp"
#include "runtime/model/layers/attention.hpp"
#include "runtime/model/layers/query_warmth.hpp"
#include "runtime/model/layers/routed_feed_forward.hpp"

namespace baton {
namespace {

struct Variant {
  RopePairs pairs;
  bool normed_heads = false;
  bool warmed_queries = false;
  InnerScales scales = InnerScales::all;
};

constexpr Variant llama{RopePairs::adjacent};
constexpr Variant mistral3{.pairs = RopePairs::adjacent, .warmed_queries = true};
constexpr Variant qwen2{.pairs = RopePairs::halves, .scales = InnerScales::nvfp4_only};
constexpr Variant qwen3{.pairs = RopePairs::halves, .normed_heads = true};

template <Variant V>
Tensor layer(LayerBuilder& b, Tensor x) {
  auto [queries, keys, values] = project_heads(b, b.rms_norm("attn_norm", x));
  if constexpr (V.normed_heads) {
    queries = b.rms_norm("attn_q_norm", queries);
    keys = b.rms_norm("attn_k_norm", keys);
  }
  queries = rope(b, queries, V.pairs);
  if constexpr (V.warmed_queries)
    queries = warm_queries(b, queries, "rope.scaling.original_context_length");
  x = attention(b, {queries, rope(b, keys, V.pairs), values}, x);
  return b.add(feed_forward(b, b.rms_norm("ffn_norm", x), {.scales = V.scales}), x);
}

// The file gives the part of YaRN's gain that the model was trained without.
void configure_mistral3(Hyperparameters& model) {
  const float share = model.settings.real("rope.scaling.yarn_log_multiplier", 0);
  for (AttentionSettings& attention : model.attention) {
    RopeSettings& rope = attention.rope;
    if (rope.yarn_mix > 0 && rope.frequency_scale < 1)
      rope.attention_factor /= 1 - 0.1F * share * std::log(rope.frequency_scale);
  }
}

}  // namespace

const Architecture llama_architecture{"llama", layer<llama>};
const Architecture mistral3_architecture{"mistral3", layer<mistral3>, configure_mistral3};
const Architecture qwen2_architecture{"qwen2", layer<qwen2>};
const Architecture qwen3_architecture{"qwen3", layer<qwen3>};
const Architecture qwen3moe_architecture{"qwen3moe", layer<qwen3>};

}  // namespace baton
