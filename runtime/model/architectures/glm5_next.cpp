// GLM-5.3-Flash: delta attention, with sparse latent attention in every few layers, over four
// residual streams. Nothing in it is rotated.

#include <cmath>
#include <limits>

#include "runtime/model/architecture.hpp"
#include "runtime/model/layers/gated_delta.hpp"
#include "runtime/model/layers/hyper_connections.hpp"
#include "runtime/model/layers/routed_feed_forward.hpp"
#include "runtime/model/layers/sparse_attention.hpp"

namespace baton {
namespace {

constexpr InnerScales scales = InnerScales::nvfp4_only;

// llama.cpp reads neither scales nor biases for these.
Tensor project(LayerBuilder& b, std::string_view name, Tensor x, std::int64_t outputs) {
  if (b.find(name, "bias") != nullptr)
    b.parts().weights.check(b.full_name(name, "bias"), {outputs});
  Tensor y = b.product(name, x, outputs);
  return takes_scale(b, name, scales) ? b.scaled(name, y) : y;
}

// As logarithms: from 0 down to the file's bound, or without end if it has none.
Tensor channel_decays(LayerBuilder& b, const DeltaRule& rule, Tensor raw) {
  ggml_context* context = b.context();
  const Settings settings = b.settings();
  constexpr std::string_view key = "kda.gate_lower_bound";
  const auto bound = static_cast<float>(
      settings.metadata.get_or(settings.key(key), -std::numeric_limits<double>::infinity()));
  if (std::isnan(bound) || bound > 0) settings.refuse(key, "is not 0 or below");

  Tensor x = b.add(raw, b.vector(b.full_name("ssm_dt", "bias"), raw->ne[0]));
  x = ggml_reshape_3d(context, x, rule.head_length, rule.value_heads, raw->ne[1]);
  Tensor slopes =
      ggml_reshape_2d(context, b.vector(fmt::format("blk.{}.ssm_a", b.layer()), rule.value_heads),
                      1, rule.value_heads);
  if (std::isinf(bound))
    return ggml_reshape(context, ggml_mul(context, ggml_softplus(context, x), slopes), raw);
  Tensor shares = ggml_sigmoid(context, ggml_mul(context, x, ggml_neg(context, slopes)));
  return ggml_reshape(context, ggml_scale(context, shares, bound), raw);
}

Tensor delta_attention(LayerBuilder& b, Tensor x) {
  ggml_context* context = b.context();
  const Settings settings = b.settings();
  const std::int64_t heads = settings.count("attention.head_count");
  DeltaRule rule{.head_length = settings.count("kda.head_dim"),
                 .key_heads = heads,
                 .value_heads = heads,
                 .decays_by_channel = true,
                 .epsilon = 1e-6F};
  const std::int64_t inner = heads * rule.head_length;
  Tensor mixed = nullptr;
  for (const char part : {'q', 'k', 'v'}) {
    Tensor own = project(b, fmt::format("attn_{}", part), x, inner);
    mixed = mixed != nullptr ? ggml_concat(context, mixed, own, 0) : own;
    rule.taps.push_back(b.parts().weights.get(b.full_name(fmt::format("ssm_conv1d_{}", part)),
                                              {count_taps(settings), 1, inner}, WeightUse::vector,
                                              b.place().dense));
  }
  const auto low_rank = [&](const std::string& name) {
    return b.product(name + "_b", b.product(name + "_a", x, rule.head_length), inner);
  };
  Tensor decays = channel_decays(b, rule, low_rank("ssm_f"));
  Tensor rates = ggml_sigmoid(context, project(b, "ssm_beta", x, heads));
  Tensor gates = ggml_sigmoid(context, low_rank("ssm_g"));
  Tensor normed = b.rms_norm("ssm_norm", gated_delta(b, rule, {nullptr, mixed, decays, rates}));
  return ggml_mul(context, ggml_reshape(context, normed, gates), gates);
}

Tensor sparse_attention(LayerBuilder& b, Tensor x) {
  constexpr std::string_view types = "attention.indexer.types";
  if (b.settings().has(types) && b.settings().count_or_zero(types) == 0)
    b.settings().refuse(types, "shares an indexer, which is not implemented for glm5-next");
  Tensor source = query_source(b, x);
  return latent_values(b, attend_by_pools(b, project_latent(b, x, source), x, source));
}

// Dense layers have the shared expert's limit.
Tensor clamped_feed_forward(LayerBuilder& b, Tensor x) {
  const GatedActivation shared = clamped_swiglu(b.settings(), ExpertKind::shared);
  if (!b.has("ffn_gate_inp")) return gated_feed_forward(b, x, {shared, scales});
  Tensor y = feed_forward(b, x, {clamped_swiglu(b.settings(), ExpertKind::routed), scales});
  return b.add(y, gated_feed_forward(b, x, {shared, scales, "_shexp"}));
}

Tensor layer(LayerBuilder& b, Tensor streams) {
  const bool is_recurrent = b.model().caches[b.layer()].kind == CacheKind::recurrent;
  streams = hyper_connected(b, "hc_attn", streams, [&](Tensor x) {
    x = b.rms_norm("attn_norm", x);
    Tensor values = is_recurrent ? delta_attention(b, x) : sparse_attention(b, x);
    return project(b, "attn_output", values, b.model().width);
  });
  return hyper_connected(b, "hc_ffn", b.wanted_rows(streams), [&](Tensor x) {
    return clamped_feed_forward(b, b.rms_norm("ffn_norm", x));
  });
}

void configure(Hyperparameters& model) {
  const Settings& settings = model.settings;
  for (const AttentionSettings& attention : model.attention) {
    if (attention.rope.dims > 0) settings.refuse("rope.dimension_count", "is not 0");
  }
  configure_latent_attention(model, 3 * settings.count("attention.indexer.key_length"));
  configure_hyper_connections(model);
  configure_gate(model, Routing::Gate::sigmoid);
}

Tensor embed(LayerBuilder& b) { return spread_to_streams(b, b.token_embedding()); }

Tensor head(LayerBuilder& b, Tensor streams) {
  return b.logits(b.rms_norm("output_norm", mean_of_streams(b, streams)));
}

}  // namespace

const Architecture glm5_next_architecture{
    .name = "glm5-next",
    .layer = layer,
    .configure = configure,
    .embed = embed,
    .head = head,
    .other_caches = {CacheKind::latent, CacheKind::recurrent}};

}  // namespace baton
