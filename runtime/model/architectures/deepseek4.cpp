// DeepSeek V4: compressed attention and routed experts, over four residual streams.

#include "runtime/kernels/packing.hpp"
#include "runtime/model/architecture.hpp"
#include "runtime/model/layers/compressed_attention.hpp"
#include "runtime/model/layers/hyper_connections.hpp"
#include "runtime/model/layers/routed_feed_forward.hpp"

namespace baton {
namespace {

constexpr InnerScales scales = InnerScales::nvfp4_only;
constexpr std::int64_t root_of_softplus_gate = 4;  // as GGUF numbers it

// Each group of heads has its own matrix to a low rank. Files stack those or join them.
Tensor grouped_output(LayerBuilder& b, Tensor heads) {
  ggml_context* context = b.context();
  const std::int64_t groups = b.settings().count("attention.output_group_count");
  const std::int64_t rank = b.settings().count("attention.output_lora_rank");
  if (heads->ne[1] % groups != 0)
    b.settings().refuse("attention.output_group_count", "does not divide the heads");
  const std::int64_t inputs = heads->ne[0] * heads->ne[1] / groups;
  const std::int64_t tokens = heads->ne[2];
  const WeightShape shape = b.outputs_of("attn_output_a") == rank
                                ? WeightShape{inputs, rank, groups}
                                : WeightShape{inputs, rank * groups};
  const WeightUse use = rank % panel_rows == 0 ? WeightUse::packed_table : WeightUse::table;
  Tensor matrices =
      b.parts().weights.get(b.full_name("attn_output_a"), shape, use, b.place().dense);
  Tensor by_group =
      ggml_permute(context, ggml_reshape_3d(context, heads, inputs, groups, tokens), 0, 2, 1, 3);
  Tensor low = b.multiply(ggml_reshape_3d(context, matrices, inputs, rank, groups), by_group);
  low = ggml_cont_2d(context, ggml_permute(context, low, 0, 2, 1, 3), rank * groups, tokens);
  return b.product("attn_output_b", low, b.model().width);
}

Tensor experts(LayerBuilder& b, Tensor x) {
  const Settings settings = b.settings();
  b.parts().weights.dismiss(b.full_name("exp_probs_b_vl", "bias"));  // for images
  const bool by_token = b.layer() < settings.count_or_zero("hash_layer_count");
  Tensor routed = mix_experts(b, x, by_token ? choose_by_token(b, x) : choose_experts(b, x),
                              {clamped_swiglu(settings, ExpertKind::routed), scales});
  return b.add(routed, gated_feed_forward(
                           b, x, {clamped_swiglu(settings, ExpertKind::shared), scales, "_shexp"}));
}

Tensor layer(LayerBuilder& b, Tensor streams) {
  streams = hyper_connected(b, "hc_attn", streams, [&](Tensor x) {
    return grouped_output(b, compressed_attention(b, b.rms_norm("attn_norm", x)));
  });
  return hyper_connected(b, "hc_ffn", b.wanted_rows(streams),
                         [&](Tensor x) { return experts(b, b.rms_norm("ffn_norm", x)); });
}

void configure(Hyperparameters& model) {
  const Settings& settings = model.settings;
  configure_compressed_attention(model);
  configure_hyper_connections(model);
  if (settings.count("expert_gating_func") != root_of_softplus_gate)
    settings.refuse("expert_gating_func", fmt::format("is not {}", root_of_softplus_gate));
  model.routing.gate = Routing::Gate::root_of_softplus;
  model.routing.normalises = settings.flag("expert_weights_norm", false);
}

Tensor embed(LayerBuilder& b) { return spread_to_streams(b, b.token_embedding()); }

Tensor head(LayerBuilder& b, Tensor streams) {
  return b.logits(b.rms_norm("output_norm", blend_of_streams(b, "output_hc", streams)));
}

}  // namespace

const Architecture deepseek4_architecture{.name = "deepseek4",
                                          .layer = layer,
                                          .configure = configure,
                                          .embed = embed,
                                          .head = head,
                                          .other_caches = {CacheKind::windowed}};

}  // namespace baton
