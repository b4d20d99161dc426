#include "tests/families/family.hpp"

namespace baton::testing {
namespace {

constexpr int width = Recipe::width;
constexpr int heads = 4;
constexpr int latent = 96;
constexpr int query_rank = 160;
constexpr int usual_rotated = 32;
constexpr int plain = 64;
constexpr int value = 32;
constexpr int indexer_heads = 32;
constexpr int indexer_length = 64;
constexpr int inner = 64;  // of an expert

enum class Experts { separate, fused };

void narrow_experts(Recipe& r, int count, int used, Experts form) {
  r.set("expert_count", count);
  r.set("expert_used_count", used);
  r.set("expert_feed_forward_length", inner);
  r.floats("ffn_gate_inp.weight", {width, count});
  if (form == Experts::fused) {
    r.stack("ffn_gate_up_exps", width, std::int64_t{2} * inner, count);
  } else {
    for (const char* name : {"ffn_gate_exps", "ffn_up_exps"}) r.stack(name, width, inner, count);
  }
  r.stack("ffn_down_exps", inner, width, count);
}

// One dense layer, and then routed experts beside two shared ones.
void feed_forward(Recipe& r, int layer, int count, int used, Experts form = Experts::separate) {
  r.set("leading_dense_block_count", 1);
  r.set("expert_shared_count", 2);
  if (layer == 0) return r.gated_network();
  narrow_experts(r, count, used, form);
  constexpr int shared = 2 * inner;
  for (const char* name : {"ffn_gate_shexp", "ffn_up_shexp"}) r.matrix(name, width, shared);
  r.matrix("ffn_down_shexp", shared, width);
}

void sigmoid_routing(Recipe& r) {
  r.set("expert_gating_func", 2);
  r.set("expert_weights_norm", Metadata::Value(true));
  r.set("expert_weights_scale", Metadata::Value(2.5));
}

// The block after the layers, which predicts a second token.
void multi_token_block(Recipe& r) {
  r.set("block_count", r.layers() + 1);
  r.set("nextn_predict_layers", 1);
  r.matrix("nextn.eh_proj", std::int64_t{2} * width, width);
  for (const char* name : {"nextn.enorm", "nextn.hnorm"}) r.norm(name);
}

void yarn(Recipe& r, double multiplier) {
  r.set("rope.scaling.type", std::string("yarn"));
  r.set("rope.scaling.factor", Metadata::Value(8.0));
  r.set("rope.scaling.original_context_length", 128);
  r.set("rope.scaling.yarn_log_multiplier", Metadata::Value(multiplier));
}

void latent_attention(Recipe& r, int rank_of_queries, int rotated = usual_rotated) {
  r.set("attention.q_lora_rank", rank_of_queries);
  r.set("attention.kv_lora_rank", latent);
  r.set("rope.dimension_count", rotated);
  r.norm("attn_norm");
  const int queries = heads * (plain + rotated);
  if (rank_of_queries > 0) {
    r.matrix("attn_q_a", width, rank_of_queries);
    r.norm("attn_q_a_norm", rank_of_queries);
    r.matrix("attn_q_b", rank_of_queries, queries);
  } else {
    r.matrix("attn_q", width, queries);
  }
  r.matrix("attn_kv_a_mqa", width, latent + rotated);
  r.norm("attn_kv_a_norm", latent);
  r.matrix("attn_output", std::int64_t{heads} * value, width);
  r.norm("ffn_norm");
}

void split_up_projections(Recipe& r, int rotated = usual_rotated) {
  r.set("attention.head_count_kv", 1);
  r.set("attention.key_length", latent + rotated);
  r.set("attention.value_length", latent);
  r.set("attention.key_length_mla", plain + rotated);
  r.set("attention.value_length_mla", value);
  r.stack("attn_k_b", plain, latent, heads);
  r.stack("attn_v_b", latent, value, heads);
}

Recipe deepseek_v3(TensorType type) {
  Recipe r("deepseek2", 3, type);
  yarn(r, 0.1);
  sigmoid_routing(r);
  r.set("expert_group_count", 4);
  r.set("expert_group_used_count", 2);
  for (int layer = 0; layer <= r.layers(); ++layer) {
    r.enter(layer);
    latent_attention(r, query_rank);
    split_up_projections(r);
    feed_forward(r, layer, 16, 4);
    if (layer > 0) r.floats("exp_probs_b.bias", {16});
  }
  multi_token_block(r);
  return r;
}

// As first converted: one matrix for keys and values, and no word of the gate.
Recipe deepseek_v2_lite(TensorType type) {
  Recipe r("deepseek2", 3, type);
  yarn(r, 0.0707);
  r.set("attention.head_count_kv", heads);
  r.set("attention.key_length", plain + usual_rotated);
  r.set("attention.value_length", value);
  for (int layer = 0; layer < r.layers(); ++layer) {
    r.enter(layer);
    latent_attention(r, 0);
    r.matrix("attn_kv_b", latent, std::int64_t{heads} * (plain + value));
    feed_forward(r, layer, 8, 3);
  }
  return r;
}

Recipe mistral_large(TensorType type) {
  Recipe r("deepseek2", 3, type);
  yarn(r, 0);
  r.set("attention.temperature_scale", Metadata::Value(0.3));
  r.set("attention.temperature_length", 32);
  r.set("expert_gating_func", 1);
  r.set("expert_weights_norm", Metadata::Value(true));
  for (int layer = 0; layer < r.layers(); ++layer) {
    r.enter(layer);
    latent_attention(r, query_rank);
    split_up_projections(r);
    feed_forward(r, layer, 8, 3, Experts::fused);
  }
  return r;
}

void indexer(Recipe& r) {
  r.set("attention.indexer.head_count", indexer_heads);
  r.set("attention.indexer.key_length", indexer_length);
  r.set("attention.indexer.top_k", 40);
  r.matrix("indexer.attn_q_b", query_rank, std::int64_t{indexer_heads} * indexer_length);
  r.matrix("indexer.attn_k", width, indexer_length);
  r.norm("indexer.k_norm", indexer_length);
  r.floats("indexer.k_norm.bias", {indexer_length});
  r.floats("indexer.proj.weight", {width, indexer_heads});
}

Recipe glm_dsa(TensorType type) {
  Recipe r("glm-dsa", 4, type);
  sigmoid_routing(r);
  r.set("attention.indexer.types", std::vector<std::int64_t>{1, 0, 1, 0});
  for (int layer = 0; layer < r.layers(); ++layer) {
    r.enter(layer);
    latent_attention(r, query_rank);
    split_up_projections(r);
    feed_forward(r, layer, 8, 3);
    if (layer > 0) r.floats("exp_probs_b.bias", {8});
    if (layer != 1) indexer(r);  // the last layer keeps one that it does not use
  }
  return r;
}

void channel_delta_attention(Recipe& r) {
  constexpr int length = 32;
  constexpr int channels = heads * length;
  r.set("kda.head_dim", length);
  r.set("ssm.conv_kernel", 4);
  for (const std::string part : {"q", "k", "v"}) {
    r.matrix("attn_" + part, width, channels);
    r.floats("ssm_conv1d_" + part + ".weight", {4, 1, channels});
  }
  for (const std::string gate : {"ssm_f", "ssm_g"}) {
    r.matrix(gate + "_a", width, length);
    r.matrix(gate + "_b", length, channels);
  }
  r.matrix("ssm_beta", width, heads);
  r.floats("ssm_a", {heads});
  r.floats("ssm_dt.bias", {channels});
  r.norm("ssm_norm", length);
  r.matrix("attn_output", channels, width);
  for (const char* name : {"attn_norm", "ffn_norm"}) r.norm(name);
}

Recipe glm5_next(TensorType type) {
  constexpr int pool = 4;
  constexpr int mixes = 24;
  Recipe r("glm5-next", 4, type);
  sigmoid_routing(r);
  r.set("attention.layer_norm_epsilon", Metadata::Value(1e-6));
  r.set("attention.indexer.kpool", pool);
  r.set("kda.gate_lower_bound", Metadata::Value(-0.5));
  r.set("hyper_connection.count", 4);
  r.set("hyper_connection.sinkhorn_iterations", 20);
  r.set("hyper_connection.epsilon", Metadata::Value(1e-6));
  r.set("swiglu_clamp_exp", std::vector<double>{1, 1, 0.5, 0, 1});
  r.set("swiglu_clamp_shexp", std::vector<double>{1, 2, 1, 1, 1});
  for (int layer = 0; layer <= r.layers(); ++layer) {
    r.enter(layer);
    feed_forward(r, layer, 8, 3);
    if (layer > 0) r.floats("exp_probs_b.bias", {8});
    if (layer == 0 || layer == 3) {
      channel_delta_attention(r);
    } else {
      latent_attention(r, query_rank, 0);
      split_up_projections(r, 0);
      indexer(r);
      r.matrix("indexer_compressor_gate", width, indexer_length);
      r.floats("indexer_compressor_ape.weight", {indexer_length, pool});
    }
    if (layer == r.layers()) break;
    for (const std::string part : {"hc_attn", "hc_ffn"}) {
      r.matrix(part + "_fn", std::int64_t{4} * width, mixes);
      r.norm(part + "_base", mixes);
      r.norm(part + "_scale", 3);
    }
  }
  r.set("attention.head_count_kv", std::vector<std::int64_t>{0, 1, 1, 0, 1});
  multi_token_block(r);
  return r;
}

// Without the settings that a file may leave out.
Recipe glm5_next_bare(TensorType type) {
  Recipe r = glm5_next(type);
  for (const std::string key : {"kda.gate_lower_bound", "swiglu_clamp_shexp"})
    r.index.metadata.values.erase("glm5-next." + key);
  r.set("swiglu_clamp_exp", Metadata::Value(1.0));
  return r;
}

Recipe glm4moe(TensorType type) {
  Recipe r("glm4moe", 3, type);
  sigmoid_routing(r);
  r.set("rope.dimension_count", 32);
  for (int layer = 0; layer <= r.layers(); ++layer) {
    r.enter(layer);
    r.attention();
    r.floats("attn_q.bias", {width});
    for (const char* name : {"attn_k.bias", "attn_v.bias"}) r.floats(name, {width / 2});
    if (layer != 1) {  // the Air model has none
      for (const char* name : {"attn_q_norm", "attn_k_norm"}) r.norm(name, 64);
    }
    r.norm("post_attention_norm");
    feed_forward(r, layer, 8, 3);
    if (layer > 0) r.floats("exp_probs_b.bias", {8});
  }
  multi_token_block(r);
  return r;
}

Recipe minimax_m2(TensorType type) {
  Recipe r("minimax-m2", 3, type);
  r.set("expert_gating_func", 2);
  r.set("feed_forward_length", inner);
  r.set("rope.dimension_count", 32);
  for (int layer = 0; layer < r.layers(); ++layer) {
    r.enter(layer);
    r.attention();
    r.norm("attn_q_norm");
    r.norm("attn_k_norm", width / 2);
    r.norm("ffn_norm");
    narrow_experts(r, 8, 3, Experts::separate);
    r.floats("exp_probs_b.bias", {8});
  }
  return r;
}

}  // namespace

std::vector<Family> latent_families() {
  const std::pair<const std::string, Metadata::Value> softmax{"expert_gating_func", 1};
  return {{"deepseek2-v3",
           deepseek_v3,
           {{"expert_group_count", std::int64_t{1}},
            {"rope.freq_base", 2e4},
            {"rope.scaling.yarn_log_multiplier", 0.05},
            softmax}},
          {"deepseek2-lite",
           deepseek_v2_lite,
           {{"expert_weights_norm", true}, {"rope.scaling.yarn_log_multiplier", 0.1}}},
          {"deepseek2-warmed", mistral_large, {{"attention.temperature_length", std::int64_t{64}}}},
          {"glm-dsa",
           glm_dsa,
           {{"attention.indexer.top_k", std::int64_t{48}},
            {"attention.indexer.types", std::vector<std::int64_t>{1, 0, 1, 1}},
            {"rope.freq_base", 2e4}}},
          {"glm5-next",
           glm5_next,
           {{"attention.indexer.top_k", std::int64_t{48}},
            {"hyper_connection.sinkhorn_iterations", std::int64_t{1}},
            {"kda.gate_lower_bound", -1.0},
            {"swiglu_clamp_exp", 0.0},
            {"swiglu_clamp_shexp", 0.0}}},
          {"glm5-next-bare", glm5_next_bare, {{"kda.gate_lower_bound", -5.0}}},
          {"glm4moe",
           glm4moe,
           {{"expert_weights_scale", 1.0}, {"rope.dimension_count", std::int64_t{64}}, softmax}},
          {"minimax-m2", minimax_m2, {{"rope.dimension_count", std::int64_t{64}}, softmax}}};
}

}  // namespace baton::testing
