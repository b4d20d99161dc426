#include "planner/glm_flash_index.hpp"

namespace baton {
namespace {

constexpr std::int64_t layers = 45;
constexpr std::int64_t dense_layers = 3;  // the rest route to experts
constexpr std::int64_t width = 4096;
constexpr std::int64_t vocabulary = 154'880;
constexpr std::int64_t heads = 64;
constexpr std::int64_t experts = 288;
constexpr std::int64_t expert_width = 2048;
constexpr std::int64_t residual_streams = 4;

// Adds weights under one prefix.
struct Adder {
  TensorIndex& index;
  std::string prefix;

  void operator()(std::string_view stem, std::vector<std::int64_t> dims,
                  std::string_view type) const {
    index.tensors.push_back(
        {fmt::format("{}{}.weight", prefix, stem), std::move(dims), TensorType::parse(type)});
  }
};

void add_delta_attention(const Adder& add) {
  constexpr std::int64_t inner = heads * 128;
  for (const char part : {'q', 'k', 'v'}) {
    add(fmt::format("attn_{}", part), {width, inner}, "Q5_K");
    add(fmt::format("ssm_conv1d_{}", part), {4, 1, inner}, "F32");
  }
  for (const char gate : {'f', 'g'}) {
    add(fmt::format("ssm_{}_a", gate), {width, 128}, "Q8_0");
    add(fmt::format("ssm_{}_b", gate), {128, inner}, "Q8_0");
  }
  add("ssm_a", {heads}, "F32");
  add("ssm_beta", {width, heads}, "Q8_0");
  add("attn_output", {inner, width}, "Q5_K");
}

void add_latent_attention(const Adder& add) {
  constexpr std::int64_t head_width = 256;
  constexpr std::int64_t query_rank = 1536;
  constexpr std::int64_t latent = 512;
  add("attn_q_a", {width, query_rank}, "Q5_K");
  add("attn_q_b", {query_rank, heads * head_width}, "Q8_0");
  add("attn_kv_a_mqa", {width, latent}, "Q8_0");
  add("attn_k_b", {head_width, latent, heads}, "Q8_0");
  add("attn_v_b", {latent, head_width, heads}, "Q8_0");
  add("attn_output", {heads * head_width, width}, "Q5_K");
  add("indexer.attn_k", {width, 128}, "Q8_0");
  add("indexer_compressor_gate", {width, 128}, "Q8_0");
  add("indexer.attn_q_b", {query_rank, 32 * 128}, "Q8_0");
}

void add_feed_forward(const Adder& add, std::string_view suffix, std::int64_t inner) {
  add(fmt::format("ffn_gate{}", suffix), {width, inner}, "Q5_K");
  add(fmt::format("ffn_up{}", suffix), {width, inner}, "Q5_K");
  add(fmt::format("ffn_down{}", suffix), {inner, width}, "Q6_K");
}

void add_experts(const Adder& add, std::string_view up_type, std::string_view down_type) {
  add("ffn_gate_inp", {width, experts}, "F32");
  add("ffn_gate_exps", {width, expert_width, experts}, up_type);
  add("ffn_up_exps", {width, expert_width, experts}, up_type);
  add("ffn_down_exps", {expert_width, width, experts}, down_type);
  add_feed_forward(add, "_shexp", expert_width);
}

void add_layer(const Adder& add, std::int64_t layer) {
  for (const char* half : {"attn", "ffn"}) {
    add(fmt::format("{}_norm", half), {width}, "F32");
    add(fmt::format("hc_{}_fn", half),
        {residual_streams * width, residual_streams * (residual_streams + 2)}, "Q8_0");
  }
  (layer % 4 == 3 ? add_latent_attention : add_delta_attention)(add);
  if (layer < dense_layers) return add_feed_forward(add, "", 3 * width);
  add_experts(add, layer % 3 == 0 ? "IQ2_XXS" : "IQ1_S", "IQ3_XXS");
}

}  // namespace

TensorIndex glm_flash_shaped_index() {
  TensorIndex index;
  index.metadata.values = {{"general.architecture", std::string("glm5-next")},
                           {"general.name", std::string("GLM-5.3-Flash shape")},
                           {"glm5-next.expert_count", experts},
                           {"glm5-next.expert_used_count", std::int64_t{8}}};
  const Adder outside{index, ""};
  outside("token_embd", {width, vocabulary}, "Q4_K");
  outside("output_norm", {width}, "F32");
  outside("output", {width, vocabulary}, "Q4_K");
  for (std::int64_t layer = 0; layer < layers; ++layer) {
    add_layer({index, fmt::format("blk.{}.", layer)}, layer);
  }

  const Adder multi_token{index, fmt::format("blk.{}.", layers)};
  multi_token("nextn.eh_proj", {2 * width, width}, "Q8_0");
  add_latent_attention(multi_token);
  add_experts(multi_token, "Q2_K", "Q3_K");
  return index;
}

}  // namespace baton
