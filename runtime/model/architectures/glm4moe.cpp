// GLM-4.5, its Air model, GLM-4.6 and GLM-4.7.

#include "runtime/model/architecture.hpp"
#include "runtime/model/layers/attention.hpp"
#include "runtime/model/layers/routed_feed_forward.hpp"

namespace baton {
namespace {

Tensor layer(LayerBuilder& b, Tensor x) {
  auto [queries, keys, values] = project_heads(b, b.rms_norm("attn_norm", x));
  if (b.has("attn_q_norm")) {
    queries = b.rms_norm("attn_q_norm", queries);
    keys = b.rms_norm("attn_k_norm", keys);
  }
  queries = rope(b, queries, RopePairs::halves);
  x = attention(b, {queries, rope(b, keys, RopePairs::halves), values}, x);
  return b.add(feed_forward_with_shared(b, b.rms_norm("post_attention_norm", x),
                                        {.scales = InnerScales::nvfp4_only}),
               x);
}

// The vision models share the frequencies out among four positions. For text the first three are
// the token's, which makes it ordinary RoPE unless some frequency falls to the fourth.
void check_rope_sections(const Hyperparameters& model) {
  constexpr std::string_view key = "rope.dimension_sections";
  const auto* sections =
      model.settings.metadata.find<std::vector<std::int64_t>>(model.settings.key(key));
  if (sections == nullptr || sections->size() < 4 || (*sections)[3] == 0) return;
  const double covered = 1.0 * (*sections)[0] + (*sections)[1] + (*sections)[2];
  for (const AttentionSettings& attention : model.attention) {
    if (2 * covered < attention.rope.dims) model.settings.refuse(key, "uses a fourth position");
  }
}

void configure(Hyperparameters& model) {
  check_rope_sections(model);
  configure_gate(model, Routing::Gate::sigmoid);
}

}  // namespace

const Architecture glm4moe_architecture{"glm4moe", layer, configure};

}  // namespace baton
