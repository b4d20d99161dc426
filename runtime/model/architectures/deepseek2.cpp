// DeepSeek V2 and V3, and the models built like them: Kimi K2, GLM-4.7-Flash, Mistral Large 3.

#include <cmath>

#include "runtime/model/architecture.hpp"
#include "runtime/model/layers/latent_attention.hpp"
#include "runtime/model/layers/query_warmth.hpp"
#include "runtime/model/layers/routed_feed_forward.hpp"

namespace baton {
namespace {

Tensor layer(LayerBuilder& b, Tensor x) {
  Tensor normed = b.rms_norm("attn_norm", x);
  QueryKeyValue heads = project_latent(b, normed, query_source(b, normed));
  heads.queries = warm_queries(b, heads.queries, "attention.temperature_length");
  x = latent_output(b, attend(b, heads), x);
  return b.add(
      feed_forward_with_shared(b, b.rms_norm("ffn_norm", x), {.scales = InnerScales::nvfp4_only}),
      x);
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

}  // namespace

const Architecture deepseek2_architecture{
    .name = "deepseek2", .layer = layer, .configure = configure, .other_cache = CacheKind::latent};

}  // namespace baton
