// Qwen3.5 and Qwen3-Next: gated delta layers, with gated attention in every few.

#include <numeric>

#include "runtime/kernels/row_nodes.hpp"
#include "runtime/model/architecture.hpp"
#include "runtime/model/layers/attention.hpp"
#include "runtime/model/layers/gated_delta.hpp"
#include "runtime/model/layers/routed_feed_forward.hpp"

namespace baton {
namespace {

using Sharing = DeltaRule::Sharing;

// Each row of `all` is `groups` equal groups. Gives `count` values of each, from its `first`.
Tensor of_each_group(LayerBuilder& b, Tensor all, std::int64_t groups, std::int64_t first,
                     std::int64_t count) {
  return ggml_view_3d(b.context(), all, count, groups, all->ne[1], all->nb[1] / groups, all->nb[1],
                      first * sizeof(float));
}

Tensor as_rows(LayerBuilder& b, Tensor groups) {
  return ggml_cont_2d(b.context(), groups, groups->ne[0] * groups->ne[1], groups->ne[2]);
}

Tensor gated_attention(LayerBuilder& b, Tensor x) {
  ggml_context* context = b.context();
  const AttentionSettings& m = b.model().attention[b.layer()];
  if (m.value_length != m.key_length)
    b.settings().refuse("attention.value_length", "is not the keys' length");
  const std::int64_t length = m.key_length;
  const auto heads = [&](std::string_view name) {
    return ggml_reshape_3d(context, b.linear(name, x, length * m.kv_heads), length, m.kv_heads,
                           x->ne[1]);
  };
  Tensor paired = b.linear("attn_q", x, 2 * length * m.heads);  // each query, then its gate
  Tensor queries = b.rms_norm("attn_q_norm", of_each_group(b, paired, m.heads, 0, length));
  Tensor keys = b.rms_norm("attn_k_norm", heads("attn_k"));
  Tensor mixed = attend(
      b, {rope(b, queries, RopePairs::halves), rope(b, keys, RopePairs::halves), heads("attn_v")});
  Tensor gates = as_rows(b, of_each_group(b, paired, m.heads, length, length));
  mixed = ggml_mul(context, mixed, ggml_sigmoid(context, gates));
  return b.linear("attn_output", b.wanted_rows(mixed), b.model().width);
}

// llama.cpp reads no scales for Qwen3-Next's gated delta layers.
Tensor project(LayerBuilder& b, const DeltaRule& rule, std::string_view name, Tensor x,
               std::int64_t outputs) {
  const auto scales = rule.sharing == Sharing::in_turn ? InnerScales::all : InnerScales::nvfp4_only;
  Tensor y = b.product(name, x, outputs);
  return takes_scale(b, name, scales) ? b.scaled(name, y) : y;
}

// The recurrence's queries, keys and values, and the gates on its outputs. Early Qwen3-Next files
// have one matrix for all four, in order of key head.
std::pair<Tensor, Tensor> project_mixed(LayerBuilder& b, const DeltaRule& rule, Tensor x) {
  const std::int64_t values = rule.value_heads * rule.head_length;
  if (b.has("attn_qkv") || !b.has("ssm_in")) {
    for (const char* suffix : {"weight", "scale", "input_scale"})
      b.parts().weights.dismiss(b.full_name("ssm_in", suffix));
    return {project(b, rule, "attn_qkv", x, rule.channels()),
            project(b, rule, "attn_gate", x, values)};
  }
  Tensor all = project(b, rule, "ssm_in", x, rule.channels() + values);
  std::int64_t taken = 0;
  const auto next = [&](std::int64_t count) {
    return as_rows(
        b, of_each_group(b, all, rule.key_heads, std::exchange(taken, taken + count), count));
  };
  Tensor mixed = next(rule.head_length);
  for (const std::int64_t count : {rule.head_length, values / rule.key_heads})
    mixed = ggml_concat(b.context(), mixed, next(count), 0);
  return {mixed, next(values / rule.key_heads)};
}

// What becomes each head's rate and its decay.
std::pair<Tensor, Tensor> project_rates(LayerBuilder& b, const DeltaRule& rule, Tensor x) {
  if (rule.sharing == Sharing::in_turn)
    return {project(b, rule, "ssm_beta", x, rule.value_heads),
            project(b, rule, "ssm_alpha", x, rule.value_heads)};
  Tensor both = project(b, rule, "ssm_ba", x, 2 * rule.value_heads);
  const std::int64_t each = rule.value_heads / rule.key_heads;
  return {as_rows(b, of_each_group(b, both, rule.key_heads, 0, each)),
          as_rows(b, of_each_group(b, both, rule.key_heads, each, each))};
}

Tensor linear_attention(LayerBuilder& b, Tensor x, Sharing sharing) {
  ggml_context* context = b.context();
  const DeltaRule rule = read_delta_rule(b, sharing);
  const auto [mixed, gates] = project_mixed(b, rule, x);
  const auto [rates, decays] = project_rates(b, rule, x);
  Tensor heads =
      gated_delta(b, rule, {nullptr, mixed, log_decays(b, decays), ggml_sigmoid(context, rates)});
  Tensor normed = ggml_reshape(context, b.rms_norm("ssm_norm", heads), gates);
  return project(b, rule, "ssm_out", b.wanted_rows(ggml_swiglu_split(context, gates, normed)),
                 b.model().width);
}

template <Sharing S>
Tensor layer(LayerBuilder& b, Tensor x) {
  ggml_context* context = b.context();
  Tensor normed = b.rms_norm("attn_norm", x);
  const bool is_recurrent = b.model().caches[b.layer()].kind == CacheKind::recurrent;
  x = b.add(is_recurrent ? linear_attention(b, normed, S) : gated_attention(b, normed),
            b.wanted_rows(x));
  normed = b.rms_norm("post_attention_norm", x);
  Tensor y = feed_forward(b, normed);
  if (b.has("ffn_gate_inp")) {
    Tensor share = ggml_sigmoid(context, b.linear("ffn_gate_inp_shexp", normed, 1));
    Tensor shared = gated_feed_forward(b, normed, {.suffix = "_shexp"});
    y = b.add(y, scale_node(context, b.kernels(), shared, share));
  }
  return b.add(y, x);
}

// RoPE's pairs take turns among three axes of position, which in text all count tokens. A pair that
// comes after its axis has had its share belongs to a fourth, which does not.
void configure_qwen35(Hyperparameters& model) {
  const Settings& settings = model.settings;
  if (settings.metadata.get_or<std::string>(settings.key("rope.section_order"), "tyxz") != "tyxz")
    settings.refuse("rope.section_order", "is not tyxz");
  constexpr std::string_view key = "rope.dimension_sections";
  const auto share = [&](int axis) { return Settings{settings.metadata, axis}.count_or_zero(key); };
  const std::array shares{share(0), share(1), share(2), share(3)};
  const std::int64_t period = std::reduce(shares.begin(), shares.end());
  for (const AttentionSettings& attention : model.attention) {
    for (int pair = 0; pair < std::min<std::int64_t>(attention.rope.dims / 2, period); ++pair) {
      if (pair / 3 >= shares[pair % 3])
        settings.refuse(key, "leaves some of RoPE to an axis that text does not have");
    }
  }
}

Tensor head(LayerBuilder& b, Tensor x) {
  b.parts().weights.dismiss("cls.output.bias");  // of a reranker's second head
  return b.logits(b.rms_norm("output_norm", x));
}

}  // namespace

const Architecture qwen35_architecture{.name = "qwen35",
                                       .layer = layer<Sharing::in_turn>,
                                       .configure = configure_qwen35,
                                       .head = head,
                                       .other_caches = {CacheKind::recurrent}};
const Architecture qwen35moe_architecture{.name = "qwen35moe",
                                          .layer = layer<Sharing::in_turn>,
                                          .configure = configure_qwen35,
                                          .other_caches = {CacheKind::recurrent}};
const Architecture qwen3next_architecture{.name = "qwen3next",
                                          .layer = layer<Sharing::in_groups>,
                                          .other_caches = {CacheKind::recurrent}};

}  // namespace baton
