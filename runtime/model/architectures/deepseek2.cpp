// DeepSeek V2 and V3, and the models built like them: Kimi K2, GLM-4.7-Flash, Mistral Large 3.
// GLM-5 adds sparse attention to them.

#include <cmath>

#include "runtime/model/architecture.hpp"
#include "runtime/model/layers/latent_attention.hpp"
#include "runtime/model/layers/query_warmth.hpp"
#include "runtime/model/layers/routed_feed_forward.hpp"
#include "runtime/model/layers/sparse_attention.hpp"

namespace baton {
namespace {

Tensor finish_layer(LayerBuilder& b, Tensor mixed, Tensor x, InnerScales scales) {
  x = latent_output(b, mixed, x);
  Tensor normed = b.rms_norm("ffn_norm", x);
  return b.add(feed_forward_with_shared(b, normed, {.scales = scales}), x);
}

Tensor layer(LayerBuilder& b, Tensor x) {
  Tensor normed = b.rms_norm("attn_norm", x);
  QueryKeyValue heads = project_latent(b, normed, query_source(b, normed));
  heads.queries = warm_queries(b, heads.queries, "attention.temperature_length");
  return finish_layer(b, attend(b, heads), x, InnerScales::nvfp4_only);
}

Tensor sparse_layer(LayerBuilder& b, Tensor x) {
  Tensor normed = b.rms_norm("attn_norm", x);
  Tensor source = query_source(b, normed);
  Tensor mixed = attend_sparsely(b, project_latent(b, normed, source), normed, source);
  return finish_layer(b, mixed, x, InnerScales::all);
}

// Given a multiplier, YaRN's gain is on whole queries and keys, and not on their rotated part
// alone.
void move_yarn_gain(AttentionSettings& attention, float multiplier) {
  RopeSettings& rope = attention.rope;
  const float stretch = -std::log(rope.frequency_scale);
  const float usual_gain = 1 + 0.1F * stretch;  // which ggml applies
  if (rope.yarn_mix > 0 && multiplier > 0) rope.attention_factor /= usual_gain;
  const float gain = rope.attention_factor * usual_gain * (1 + multiplier * stretch);
  attention.scale *= gain * gain;
}

void configure(Hyperparameters& model) {
  configure_latent_attention(model);
  const float multiplier = model.settings.real("rope.scaling.yarn_log_multiplier", 0);
  for (AttentionSettings& attention : model.attention) move_yarn_gain(attention, multiplier);

  // The first files of GLM-4.7-Flash do not name its gate.
  const bool is_glm = model.vocabulary == 154'880 && (model.layers == 47 || model.layers == 48);
  configure_gate(model, is_glm ? Routing::Gate::sigmoid : Routing::Gate::softmax);
}

void configure_sparse(Hyperparameters& model) {
  constexpr std::string_view types = "attention.indexer.types";
  if (model.settings.has(types) && model.settings.count_or_zero(types) == 0)
    model.settings.refuse(types, "gives the first layer no indexer");
  if (model.settings.real("rope.scaling.yarn_log_multiplier", 0) > 0)
    model.settings.refuse("rope.scaling.yarn_log_multiplier", "is not implemented for glm-dsa");
  configure_latent_attention(model, model.settings.count("attention.indexer.key_length"));
  for (AttentionSettings& attention : model.attention) move_yarn_gain(attention, 0);
  configure_gate(model, Routing::Gate::sigmoid);
}

}  // namespace

const Architecture glm_dsa_architecture{.name = "glm-dsa",
                                        .layer = sparse_layer,
                                        .configure = configure_sparse,
                                        .other_caches = {CacheKind::latent}};
const Architecture deepseek2_architecture{.name = "deepseek2",
                                          .layer = layer,
                                          .configure = configure,
                                          .other_caches = {CacheKind::latent}};

}  // namespace baton
