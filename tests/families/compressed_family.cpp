#include "tests/families/family.hpp"

namespace baton::testing {
namespace {

constexpr std::int64_t width = Recipe::width;
constexpr int length = 64;  // of a head
constexpr int query_rank = 96;
constexpr int groups = 2;
constexpr int output_rank = 32;
constexpr int indexer_heads = 16;
constexpr int indexer_length = 128;
constexpr int inner = 64;
constexpr int experts = 8;
constexpr int experts_used = 3;

void settings(Recipe& r) {
  r.set("attention.head_count_kv", 1);
  r.set("attention.key_length", length);
  r.set("attention.value_length", length);
  r.set("attention.q_lora_rank", query_rank);
  r.set("attention.sliding_window", 24);
  r.set("attention.output_group_count", groups);
  r.set("attention.output_lora_rank", output_rank);
  r.set("attention.compress_rope_freq_base", Metadata::Value(160000.0));
  r.set("attention.indexer.head_count", indexer_heads);
  r.set("attention.indexer.key_length", indexer_length);
  r.set("attention.indexer.top_k", 12);
  r.set("rope.dimension_count", 32);
  r.set("rope.scaling.type", std::string("yarn"));
  r.set("rope.scaling.factor", Metadata::Value(16.0));
  r.set("rope.scaling.original_context_length", 64);
  r.set("hyper_connection.count", 4);
  r.set("hyper_connection.sinkhorn_iterations", 20);
  r.set("hyper_connection.epsilon", Metadata::Value(1e-6));
  r.set("expert_count", experts);
  r.set("expert_used_count", experts_used);
  r.set("expert_shared_count", 1);
  r.set("expert_feed_forward_length", inner);
  r.set("expert_gating_func", 4);
  r.set("expert_weights_scale", Metadata::Value(1.5));
  r.set("expert_weights_norm", Metadata::Value(true));
  r.set("hash_layer_count", 2);
  r.set("swiglu_clamp_exp", std::vector<double>{1, 0.5, 1, 2});
}

void stream_weights(Recipe& r, const std::string& name, int count, int scales) {
  r.matrix(name + "_fn", 4 * width, count);
  r.norm(name + "_base", count);
  r.norm(name + "_scale", scales);
}

void compressor(Recipe& r, const std::string& name, std::int64_t key, std::int64_t pool) {
  const std::int64_t outputs = pool == 4 ? 2 * key : key;
  r.matrix(name + "_kv", width, outputs);
  r.matrix(name + "_gate", width, outputs);
  r.floats(name + "_ape.weight", {outputs, pool});
  r.norm(name + "_norm", key);
}

void attention(Recipe& r, std::int64_t pool) {
  r.norm("attn_norm");
  r.norm("attn_sinks", 4);
  r.matrix("attn_q_a", width, query_rank);
  r.norm("attn_q_a_norm", query_rank);
  r.matrix("attn_q_b", query_rank, width);
  r.matrix("attn_kv", width, length);
  r.norm("attn_kv_a_norm", length);
  r.matrix("attn_output_a", width / groups, std::int64_t{output_rank} * groups);
  r.matrix("attn_output_b", std::int64_t{output_rank} * groups, width);
  if (pool > 0) compressor(r, "attn_compressor", length, pool);
  if (pool != 4) return;
  compressor(r, "indexer_compressor", indexer_length, pool);
  r.matrix("indexer.proj", width, indexer_heads);
  r.matrix("indexer.attn_q_b", query_rank, std::int64_t{indexer_heads} * indexer_length);
}

void feed_forward(Recipe& r, bool by_token) {
  r.norm("ffn_norm");
  r.floats("ffn_gate_inp.weight", {width, experts});
  if (by_token) {
    r.floats("ffn_gate_tid2eid.weight", {experts_used, Recipe::vocabulary});
    r.index.tensors.back().type = TensorType::parse("I32");
  } else {
    r.floats("exp_probs_b.bias", {experts});
  }
  for (const std::string name : {"ffn_gate", "ffn_up"}) {
    r.stack(name + "_exps", width, inner, experts);
    r.matrix(name + "_shexp", width, inner);
  }
  r.stack("ffn_down_exps", inner, width, experts);
  r.matrix("ffn_down_shexp", inner, width);
}

Recipe deepseek4(TensorType type) {
  const std::vector<std::int64_t> pools{0, 4, 128, 4};
  Recipe r("deepseek4", 4, type);
  settings(r);
  r.set("attention.compress_ratios", pools);
  stream_weights(r, "output_hc", 4, 1);
  for (int layer = 0; layer < r.layers(); ++layer) {
    r.enter(layer);
    attention(r, pools[layer]);
    feed_forward(r, layer < 2);
    for (const char* name : {"hc_attn", "hc_ffn"}) stream_weights(r, name, 24, 3);
  }
  return r;
}

}  // namespace

std::vector<Family> compressed_families() {
  return {{"deepseek4",
           deepseek4,
           {{"attention.compress_rope_freq_base", 100.0},
            {"attention.indexer.top_k", std::int64_t{30}},
            {"attention.sliding_window", std::int64_t{32}},
            {"expert_weights_norm", false},
            {"rope.freq_base", 100.0},
            {"swiglu_clamp_exp", 0.0}}}};
}

}  // namespace baton::testing
