#include "tests/families/family.hpp"

namespace baton::testing {
namespace {

Recipe plain(const char* architecture, TensorType type, bool routed) {
  Recipe r(architecture, 4, type);
  for (int layer = 0; layer < r.layers(); ++layer) {
    r.enter(layer);
    r.attention();
    r.norm("ffn_norm");
    routed ? r.experts(8, 3) : r.gated_network();
  }
  return r;
}

Recipe mixtral(TensorType type) { return plain("llama", type, true); }

Recipe qwen3moe(TensorType type) {
  Recipe r = plain("qwen3moe", type, true);
  for (int layer = 0; layer < r.layers(); ++layer) {
    r.enter(layer);
    r.norm("attn_q_norm", 64);
    r.norm("attn_k_norm", 64);
  }
  return r;
}

Recipe mistral3(TensorType type) {
  Recipe r = plain("mistral3", type, false);
  r.set("rope.scaling.type", std::string("yarn"));
  r.set("rope.scaling.factor", Metadata::Value(16.0));
  r.set("rope.scaling.original_context_length", 32);
  r.set("rope.scaling.yarn_log_multiplier", Metadata::Value(1.0));
  r.set("attention.temperature_scale", Metadata::Value(0.3));
  return r;
}

}  // namespace

std::vector<Family> llama_families() {
  return {{"mixtral", mixtral, {{"expert_used_count", std::int64_t{2}}}},
          {"qwen3moe", qwen3moe, {{"expert_used_count", std::int64_t{2}}, {"rope.freq_base", 2e4}}},
          {"mistral3",
           mistral3,
           {{"attention.temperature_scale", 0.0}, {"rope.scaling.yarn_log_multiplier", 0.0}}}};
}

}  // namespace baton::testing
