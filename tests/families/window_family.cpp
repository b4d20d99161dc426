#include "tests/families/family.hpp"

namespace baton::testing {
namespace {

constexpr std::int64_t width = Recipe::width;
using List = std::vector<std::int64_t>;

Recipe gpt_oss(TensorType type) {
  Recipe r("gpt-oss", 4, type);
  r.set("attention.sliding_window", 24);
  r.set("rope.scaling.type", std::string("yarn"));
  r.set("rope.scaling.factor", Metadata::Value(32.0));
  r.set("rope.scaling.original_context_length", 32);
  for (int layer = 0; layer < r.layers(); ++layer) {
    r.enter(layer);
    r.attention();
    for (const char* name : {"attn_q.bias", "attn_output.bias"}) r.floats(name, {width});
    for (const char* name : {"attn_k.bias", "attn_v.bias"}) r.floats(name, {width / 2});
    r.floats("attn_sinks.weight", {4});
    r.norm("post_attention_norm");
    r.experts(8, 3);
    r.floats("ffn_gate_inp.bias", {8});
    for (const char* name : {"ffn_gate_exps.bias", "ffn_up_exps.bias", "ffn_down_exps.bias"})
      r.floats(name, {width, 8});
  }
  return r;
}

Recipe gemma(const char* architecture, int layers, TensorType type) {
  Recipe r(architecture, layers, type);
  r.index.tensors.pop_back();  // the head is tied
  r.set("attention.sliding_window", 24);
  r.set("rope.freq_base", Metadata::Value(1e6));
  for (int layer = 0; layer < layers; ++layer) {
    r.enter(layer);
    for (const char* name : {"post_attention_norm", "ffn_norm", "post_ffw_norm"}) r.norm(name);
    r.gated_network();
  }
  return r;
}

Recipe gemma3(TensorType type) {
  Recipe r = gemma("gemma3", 7, type);
  r.set("rope.scaling.type", std::string("linear"));
  r.set("rope.scaling.factor", Metadata::Value(8.0));
  for (int layer = 0; layer < r.layers(); ++layer) {
    r.enter(layer);
    r.attention();
    r.norm("attn_q_norm", 64);
    r.norm("attn_k_norm", 64);
  }
  return r;
}

// Windowed layers have two heads of 32 for keys, and the others one of 64.
Recipe gemma4(TensorType type, const List& windowed, bool full_layers_have_values) {
  Recipe r = gemma("gemma4", static_cast<int>(windowed.size()), type);
  r.set("attention.sliding_window_pattern", windowed);
  r.set("rope.freq_base_swa", Metadata::Value(5000.0));
  r.set("final_logit_softcapping", Metadata::Value(3.0));
  r.set("embedding_length_per_layer_input", 0);
  for (const std::string key :
       {"attention.key_length", "attention.value_length", "rope.dimension_count"}) {
    r.set(key, 64);
    r.set(key + "_swa", 32);
  }
  r.index.tensors.push_back({"rope_freqs.weight", {32}, TensorType::parse("F32")});
  List kv_heads;
  for (int layer = 0; layer < r.layers(); ++layer) {
    const std::int64_t length = windowed[layer] != 0 ? 32 : 64;
    kv_heads.push_back(64 / length);
    r.enter(layer);
    r.norm("attn_norm");
    r.matrix("attn_q", width, 4 * length);
    r.matrix("attn_k", width, 64);
    if (windowed[layer] != 0 || full_layers_have_values) r.matrix("attn_v", width, 64);
    r.matrix("attn_output", 4 * length, width);
    r.norm("attn_q_norm", length);
    // Seeded as a matrix, so near 1 / sqrt(length): nothing else scales this model's scores.
    r.floats("attn_k_norm.weight", {length, 1});
    r.norm("layer_output_scale", 1);
  }
  r.set("attention.head_count_kv", kv_heads);
  return r;
}

Recipe gemma4_dense(TensorType type) { return gemma4(type, {1, 1, 0}, false); }

Recipe gemma4_routed(TensorType type) {
  Recipe r = gemma4_dense(type);
  r.set("expert_count", 8);
  r.set("expert_used_count", 3);
  r.set("expert_feed_forward_length", 128);
  for (int layer = 0; layer < r.layers(); ++layer) {
    r.enter(layer);
    r.floats("ffn_gate_inp.weight", {width, 8});
    r.floats("ffn_gate_inp.scale", {width});
    r.stack("ffn_gate_up_exps", width, 2 * 128, 8);
    r.stack("ffn_down_exps", 128, width, 8);
    r.floats("ffn_down_exps.scale", {8});
    for (const char* name : {"pre_ffw_norm_2", "post_ffw_norm_1", "post_ffw_norm_2"}) r.norm(name);
  }
  return r;
}

// As E2B and E4B: each layer has its own embedding, and the last ones read earlier caches.
Recipe gemma4_shared(TensorType type) {
  constexpr std::int64_t each = 32;
  Recipe r = gemma4(type, {1, 1, 0, 1, 0}, true);
  r.set("attention.shared_kv_layers", 2);
  r.set("embedding_length_per_layer_input", each);
  const std::int64_t all = each * r.layers();
  r.index.tensors.push_back({"per_layer_token_embd.weight", {all, Recipe::vocabulary}, type});
  r.index.tensors.push_back({"per_layer_model_proj.weight", {width, all}, type});
  r.index.tensors.push_back({"per_layer_proj_norm.weight", {each}, TensorType::parse("F32")});
  for (int layer = 0; layer < r.layers(); ++layer) {
    r.enter(layer);
    r.matrix("inp_gate", width, each);
    r.matrix("proj", each, width);
    r.norm("post_norm");
  }
  return r;
}

}  // namespace

std::vector<Family> window_families() {
  const std::pair<const char*, Metadata::Value> window{"attention.sliding_window",
                                                       std::int64_t{20}};
  const std::pair<const char*, Metadata::Value> experts{"expert_used_count", std::int64_t{2}};
  return {{"gpt-oss", gpt_oss, {window, experts, {"rope.scaling.factor", 4.0}}},
          {"gemma3", gemma3, {window, {"rope.freq_base_swa", 2e4}, {"rope.scaling.factor", 1.0}}},
          {"gemma4-dense", gemma4_dense, {window, {"rope.freq_base", 1e5}}},
          {"gemma4-moe", gemma4_routed, {experts, {"final_logit_softcapping", 0.0}}},
          {"gemma4-shared",
           gemma4_shared,
           {{"attention.shared_kv_layers", std::int64_t{1}}, {"rope.freq_base_swa", 1e4}}}};
}

}  // namespace baton::testing
