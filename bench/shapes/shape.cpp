#include "bench/shapes/shape.hpp"

namespace baton::bench {

Shape::Shape(const Sizes& sizes, std::optional<TensorType> type) : Sizes(sizes), type_(type) {
  index.metadata.values = {{"general.architecture", architecture},
                           {"tokenizer.ggml.model", "none"}};
  set({{"vocab_size", vocabulary},
       {"block_count", layers},
       {"context_length", 131'072},
       {"embedding_length", width},
       {"feed_forward_length", inner},
       {"attention.head_count", heads},
       {"attention.head_count_kv", kv_heads},
       {"attention.key_length", head_length},
       {"attention.value_length", head_length},
       {"attention.layer_norm_rms_epsilon", 1e-5},
       {"rope.freq_base", 1e6}});
  matrix("token_embd", {width, vocabulary});
  norms({"output_norm"});
  if (!tied) matrix("output", {width, vocabulary});
}

void Shape::set(const std::map<std::string, Metadata::Value>& settings) {
  for (const auto& [key, value] : settings)
    index.metadata.values[fmt::format("{}.{}", architecture, key)] = value;
}

bool Shape::next_layer() {
  prefix_ = fmt::format("blk.{}.", ++layer_);
  if (layer_ < layers) norms({"attn_norm"});
  return layer_ < layers;
}

void Shape::floats(const std::string& full_name, std::vector<Count> dims) {
  index.tensors.push_back({prefix_ + full_name, std::move(dims), TensorType::parse("F32")});
}

void Shape::norms(std::initializer_list<const char*> names, Count length) {
  for (const std::string name : names) floats(name + ".weight", {length > 0 ? length : width});
}

TensorType Shape::mixed_type(std::string_view name) const {
  if (architecture == std::string_view("gpt-oss"))
    return TensorType::parse(name.ends_with("_exps") ? "MXFP4" : "Q8_0");
  const bool is_head = name == (tied ? "token_embd" : "output");
  const bool is_sensitive = name == "attn_v" || name.starts_with("ffn_down");
  return TensorType::parse(is_head || (is_sensitive && layer_ % 2 == 0) ? "Q6_K" : "Q4_K");
}

void Shape::matrix(const std::string& name, std::vector<Count> dims) {
  TensorType type = type_.value_or(mixed_type(name));
  for (const char* fallback : {"Q8_0", "F16"}) {
    if (dims.front() % type.block_elements() != 0) type = TensorType::parse(fallback);
  }
  index.tensors.push_back({prefix_ + name + ".weight", std::move(dims), type});
}

void Shape::attention(Count outputs_per_query) {
  matrix("attn_q", {width, outputs_per_query * heads * head_length});
  for (const char* name : {"attn_k", "attn_v"}) matrix(name, {width, kv_heads * head_length});
  matrix("attn_output", {heads * head_length, width});
}

void Shape::gated_network(Count inner_width, const std::string& suffix) {
  for (const char* name : {"ffn_gate", "ffn_up"}) matrix(name + suffix, {width, inner_width});
  matrix("ffn_down" + suffix, {inner_width, width});
}

void Shape::router(const Experts& experts) {
  set({{"expert_count", experts.count},
       {"expert_used_count", experts.used},
       {"expert_feed_forward_length", experts.inner}});
  floats("ffn_gate_inp.weight", {width, experts.count});
}

void Shape::experts(const Experts& experts) {
  router(experts);
  for (const char* name : {"ffn_gate_exps", "ffn_up_exps"})
    matrix(name, {width, experts.inner, experts.count});
  matrix("ffn_down_exps", {experts.inner, width, experts.count});
  if (experts.shared == 0) return;
  set({{"expert_shared_count", experts.shared},
       {"expert_shared_feed_forward_length", experts.shared * experts.inner}});
  gated_network(experts.shared * experts.inner, "_shexp");
}

void Shape::biased_sigmoid_router(const Experts& experts) {
  set({{"expert_gating_func", 2}, {"expert_weights_norm", true}});
  floats("exp_probs_b.bias", {experts.count});
}

void Shape::latent_attention(const Latent& lengths) {
  constexpr Count latent = 512;
  const auto [query_rank, plain, rotated, value] = lengths;
  set({{"attention.q_lora_rank", query_rank},
       {"attention.kv_lora_rank", latent},
       {"rope.dimension_count", rotated}});
  matrix("attn_kv_a_mqa", {width, latent + rotated});
  norms({"attn_kv_a_norm"}, latent);
  matrix("attn_output", {heads * value, width});
  if (query_rank == 0) {
    set({{"attention.value_length", value}});
    matrix("attn_q", {width, heads * (plain + rotated)});
    return matrix("attn_kv_b", {latent, heads * (plain + value)});
  }
  set({{"attention.key_length", latent + rotated},
       {"attention.value_length", latent},
       {"attention.key_length_mla", plain + rotated},
       {"attention.value_length_mla", value}});
  matrix("attn_q_a", {width, query_rank});
  norms({"attn_q_a_norm"}, query_rank);
  matrix("attn_q_b", {query_rank, heads * (plain + rotated)});
  matrix("attn_k_b", {plain, latent, heads});
  matrix("attn_v_b", {latent, value, heads});
}

void Shape::indexer(Count query_rank) {
  constexpr Count count = 32;
  constexpr Count length = 128;
  set({{"attention.indexer.head_count", count},
       {"attention.indexer.key_length", length},
       {"attention.indexer.top_k", 2048}});
  matrix("indexer.attn_q_b", {query_rank, count * length});
  matrix("indexer.attn_k", {width, length});
  for (const char* name : {"indexer.k_norm.weight", "indexer.k_norm.bias"}) floats(name, {length});
  floats("indexer.proj.weight", {width, count});
}

void Shape::stream_weights(const std::string& name, Count count, Count scales) {
  set({{"hyper_connection.count", 4},
       {"hyper_connection.sinkhorn_iterations", 20},
       {"hyper_connection.epsilon", 1e-6}});
  matrix(name + "_fn", {4 * width, count});
  floats(name + "_base.weight", {count});
  floats(name + "_scale.weight", {scales});
}

}  // namespace baton::bench
