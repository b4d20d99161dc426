// Gemma 3 and 4: most layers have a window, and each part of a layer has a norm on either side.

#include <cmath>

#include "runtime/model/architecture.hpp"
#include "runtime/model/layers/attention.hpp"
#include "runtime/model/layers/routed_feed_forward.hpp"

namespace baton {
namespace {

float root(std::int64_t count) { return std::sqrt(static_cast<float>(count)); }

Tensor norm_and_rotate(LayerBuilder& b, std::string_view norm, Tensor heads) {
  return rope(b, b.rms_norm(norm, heads), RopePairs::halves);
}

Tensor add_attention(LayerBuilder& b, const QueryKeyValue& heads, Tensor x) {
  Tensor mixed = b.linear("attn_output", b.wanted_rows(attend(b, heads)), b.model().width);
  return b.add(b.rms_norm("post_attention_norm", mixed), b.wanted_rows(x));
}

Tensor embed(LayerBuilder& b) {
  return ggml_scale(b.context(), b.token_embedding(), root(b.model().width));
}

// `UsualCap` is for a file that does not state one.
template <int UsualCap>
Tensor head(LayerBuilder& b, Tensor x) {
  Tensor logits = b.logits(b.rms_norm("output_norm", x));
  constexpr std::string_view key = "final_logit_softcapping";
  const float cap = b.settings().has(key) ? b.settings().real(key, 0) : UsualCap;
  if (cap == 0) return logits;
  ggml_context* context = b.context();
  return ggml_scale(context, ggml_tanh(context, ggml_scale(context, logits, 1 / cap)), cap);
}

// Windowed layers have a RoPE of their own, which no longer context stretches.
void configure_windows(Hyperparameters& model) {
  for (int layer = 0; layer < model.layers; ++layer) {
    if (model.caches[layer].kind != CacheKind::windowed) continue;
    RopeSettings& rope = model.attention[layer].rope;
    rope.base = model.settings.real("rope.freq_base_swa", RopeSettings{}.base);
    rope.frequency_scale = 1;
    rope.takes_divisors = false;
  }
}

Tensor gemma3_layer(LayerBuilder& b, Tensor x) {
  const auto [queries, keys, values] = project_heads(b, b.rms_norm("attn_norm", x));
  x = add_attention(
      b,
      {norm_and_rotate(b, "attn_q_norm", queries), norm_and_rotate(b, "attn_k_norm", keys), values},
      x);
  Tensor y =
      gated_feed_forward(b, b.rms_norm("ffn_norm", x), {ggml_geglu_split, InnerScales::nvfp4_only});
  return b.add(b.rms_norm("post_ffw_norm", y), x);
}

// The 27B model scales its scores by another length than its heads'. Its file does not say so, and
// only its depth tells it from the others.
void configure_gemma3(Hyperparameters& model) {
  constexpr int layers_of_27b = 62;
  configure_windows(model);
  for (AttentionSettings& attention : model.attention) {
    attention.rope.takes_divisors = false;
    if (model.layers == layers_of_27b && attention.heads > 0)
      attention.scale = 1 / root(model.width / attention.heads);
  }
}

// Some files keep the weights for keys and values in layers that compute none.
void pass_over_keys_and_values(LayerBuilder& b) {
  const AttentionSettings& m = attention_settings(b);
  Weights& weights = b.parts().weights;
  if (b.has("attn_k_norm")) weights.check(b.full_name("attn_k_norm"), {m.key_length});
  for (const char* name : {"attn_k", "attn_v"}) {
    if (b.has(name)) weights.check(b.full_name(name), {b.model().width, m.kv_heads * m.key_length});
    for (const char* suffix : {"scale", "input_scale"}) weights.dismiss(b.full_name(name, suffix));
  }
}

QueryKeyValue gemma4_heads(LayerBuilder& b, Tensor x) {
  QueryKeyValue heads = project_heads(b, x);
  heads.queries = norm_and_rotate(b, "attn_q_norm", heads.queries);
  if (b.model().caches[b.layer()].borrowed_from) {
    pass_over_keys_and_values(b);
    return heads;
  }
  return {heads.queries, norm_and_rotate(b, "attn_k_norm", heads.keys), b.bare_norm(heads.values)};
}

// Experts work beside the dense network. The router's ".scale" is a gain on its input.
Tensor gemma4_feed_forward(LayerBuilder& b, Tensor x) {
  Tensor dense = gated_feed_forward(b, b.rms_norm("ffn_norm", x), {ggml_geglu_split});
  if (!b.has("ffn_gate_inp")) return dense;
  const std::int64_t width = b.model().width;
  Tensor routed_by = ggml_mul(b.context(), ggml_scale(b.context(), b.bare_norm(x), 1 / root(width)),
                              b.vector(b.full_name("ffn_gate_inp", "scale"), width));
  const ExpertChoice choice =
      choose_by_scores(b, b.product("ffn_gate_inp", routed_by, b.model().routing.experts));
  Tensor routed = mix_experts(b, b.rms_norm("pre_ffw_norm_2", x), choice, {ggml_geglu_split});
  return b.add(b.rms_norm("post_ffw_norm_1", dense), b.rms_norm("post_ffw_norm_2", routed));
}

// Each layer may have an embedding of its own, from a second table and from the first one's row.
Tensor gemma4_embed(LayerBuilder& b) {
  Tensor x = embed(b);
  const Hyperparameters& model = b.model();
  if (model.carried_width == 0) return x;
  ggml_context* context = b.context();
  const std::int64_t each = model.carried_width / model.layers;
  Tensor table = b.parts().weights.get("per_layer_token_embd.weight",
                                       {model.carried_width, model.own_tokens.size()},
                                       WeightUse::table, b.place().dense);
  Tensor looked_up = ggml_scale(context, b.look_up_tokens(table), root(each));
  Tensor projected = ggml_scale(context, b.product("per_layer_model_proj", x, model.carried_width),
                                1 / root(model.width));
  Tensor normed = b.rms_norm("per_layer_proj_norm",
                             ggml_reshape_3d(context, projected, each, model.layers, x->ne[1]));
  Tensor sum = b.add(looked_up, ggml_reshape(context, normed, looked_up));
  return ggml_concat(context, x, ggml_scale(context, sum, 1 / root(2)), 0);
}

Tensor add_own_embedding(LayerBuilder& b, Tensor x) {
  Tensor all = b.parts().carried;
  const std::int64_t each = all->ne[0] / b.model().layers;
  Tensor own =
      ggml_view_2d(b.context(), all, each, all->ne[1], all->nb[1], b.layer() * each * all->nb[0]);
  Tensor gated = ggml_geglu_split(b.context(), b.linear("inp_gate", x, each), b.wanted_rows(own));
  return b.add(b.rms_norm("post_norm", b.linear("proj", gated, b.model().width)), x);
}

Tensor gemma4_layer(LayerBuilder& b, Tensor x) {
  x = add_attention(b, gemma4_heads(b, b.rms_norm("attn_norm", x)), x);
  x = b.add(b.rms_norm("post_ffw_norm", gemma4_feed_forward(b, x)), x);
  if (b.model().carried_width > 0) x = add_own_embedding(b, x);
  if (!b.has("layer_output_scale")) return x;
  return ggml_mul(b.context(), x, b.vector(b.full_name("layer_output_scale"), 1));
}

void configure_gemma4(Hyperparameters& model) {
  const Settings& settings = model.settings;
  const std::string_view pattern = "attention.sliding_window_pattern";
  if (!settings.has(pattern) || !std::holds_alternative<std::vector<std::int64_t>>(
                                    settings.metadata.values.at(settings.key(pattern)))) {
    settings.refuse(pattern, "does not list which layers have a window");
  }
  configure_windows(model);
  model.carried_width = settings.count_or_zero("embedding_length_per_layer_input") * model.layers;
  for (AttentionSettings& attention : model.attention) {
    if (attention.value_length != attention.key_length)
      settings.refuse("attention.value_length", "differs from the keys' length");
    attention.scale = 1;
    attention.keys_may_be_values = true;
  }
}

}  // namespace

const Architecture gemma3_architecture{.name = "gemma3",
                                       .layer = gemma3_layer,
                                       .configure = configure_gemma3,
                                       .embed = embed,
                                       .head = head<0>,
                                       .other_caches = {CacheKind::windowed}};
const Architecture gemma4_architecture{.name = "gemma4",
                                       .layer = gemma4_layer,
                                       .configure = configure_gemma4,
                                       .embed = gemma4_embed,
                                       .head = head<30>,
                                       .other_caches = {CacheKind::windowed},
                                       .shares_caches = true};

}  // namespace baton
