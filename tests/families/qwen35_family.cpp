#include "tests/families/family.hpp"

namespace baton::testing {
namespace {

constexpr std::int64_t width = Recipe::width;

enum class Form { dense, routed, next, early_next };

// Two key heads and four value heads, of 32.
void delta_layer(Recipe& r, Form form) {
  if (form == Form::early_next) {
    r.matrix("ssm_in", width, 384);
  } else {
    r.matrix("attn_qkv", width, 256);
    r.matrix("attn_gate", width, 128);
  }
  if (form >= Form::next) {
    r.matrix("ssm_ba", width, 8);
  } else {
    r.matrix("ssm_alpha", width, 4);
    r.matrix("ssm_beta", width, 4);
  }
  r.floats("ssm_conv1d.weight", {4, 256});
  r.floats("ssm_dt.bias", {4});
  r.floats("ssm_a", {4});
  r.norm("ssm_norm", 32);
  r.matrix("ssm_out", 128, width);
}

void attention_layer(Recipe& r) {
  r.matrix("attn_q", width, 2 * width);
  r.matrix("attn_k", width, width / 2);
  r.matrix("attn_v", width, width / 2);
  r.matrix("attn_output", width, width);
  r.norm("attn_q_norm", 64);
  r.norm("attn_k_norm", 64);
}

template <Form F>
Recipe hybrid(TensorType type) {
  constexpr bool is_next = F >= Form::next;
  constexpr int interval = F == Form::dense ? 3 : 2;  // so that one family ends in a delta layer
  const char* qwen35 = F == Form::dense ? "qwen35" : "qwen35moe";
  Recipe r(is_next ? "qwen3next" : qwen35, F == Form::early_next ? 2 : 4, type);
  r.set("full_attention_interval", interval);
  r.set("rope.dimension_count", 16);
  if (!is_next) r.set("rope.dimension_sections", std::vector<std::int64_t>{3, 3, 2, 0});
  r.set("ssm.conv_kernel", 4);
  r.set("ssm.state_size", 32);
  r.set("ssm.group_count", 2);
  r.set("ssm.time_step_rank", 4);
  r.set("ssm.inner_size", 128);
  for (int layer = 0; layer < r.layers(); ++layer) {
    r.enter(layer);
    r.norm("attn_norm");
    (layer + 1) % interval == 0 ? attention_layer(r) : delta_layer(r, F);
    r.norm("post_attention_norm");
    r.gated_network(F == Form::dense ? "" : "_shexp");
    if (F == Form::dense) continue;
    r.experts(8, 3);
    r.floats("ffn_gate_inp_shexp.weight", {width});
  }
  return r;
}

}  // namespace

std::vector<Family> qwen35_families() {
  const std::map<std::string, Metadata::Value> routed{{"expert_used_count", std::int64_t{2}},
                                                      {"rope.freq_base", 100.0}};
  return {{"qwen35", hybrid<Form::dense>, {{"rope.dimension_count", std::int64_t{64}}}},
          {"qwen35moe", hybrid<Form::routed>, routed},
          {"qwen3next", hybrid<Form::next>, routed},
          {"qwen3next-early", hybrid<Form::early_next>, {}}};
}

}  // namespace baton::testing
