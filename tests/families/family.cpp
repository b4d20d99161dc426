#include "tests/families/family.hpp"

namespace baton::testing {

Recipe::Recipe(std::string architecture, int layers, TensorType type)
    : architecture_(std::move(architecture)), layers_(layers), type_(type) {
  index.metadata.values["general.architecture"] = architecture_;
  index.metadata.values["tokenizer.ggml.model"] = std::string("none");
  set("vocab_size", vocabulary);
  set("block_count", layers);
  set("context_length", 1024);
  set("embedding_length", width);
  set("feed_forward_length", width);
  set("attention.head_count", 4);
  set("attention.head_count_kv", 2);
  set("attention.layer_norm_rms_epsilon", Metadata::Value(1e-5));
  set("rope.freq_base", Metadata::Value(10000.0));
  matrix("token_embd", width, vocabulary);
  norm("output_norm");
  matrix("output", width, vocabulary);
}

void Recipe::set(const std::string& key, Metadata::Value value) {
  index.metadata.values[architecture_ + '.' + key] = std::move(value);
}

void Recipe::floats(const std::string& full_name, std::vector<std::int64_t> dims) {
  index.tensors.push_back({prefix_ + full_name, std::move(dims), TensorType::parse("F32")});
}

void Recipe::norm(const std::string& name, std::int64_t length) {
  floats(name + ".weight", {length});
}

void Recipe::matrix(const std::string& name, std::int64_t inputs, std::int64_t outputs) {
  stack(name, inputs, outputs, 1);
  index.tensors.back().dims.pop_back();
}

void Recipe::stack(const std::string& name, std::int64_t inputs, std::int64_t outputs,
                   std::int64_t count) {
  const TensorType type = inputs % type_.block_elements() == 0 ? type_ : TensorType::parse("F16");
  index.tensors.push_back({prefix_ + name + ".weight", {inputs, outputs, count}, type});
}

void Recipe::attention() {
  norm("attn_norm");
  matrix("attn_q", width, width);
  matrix("attn_k", width, width / 2);
  matrix("attn_v", width, width / 2);
  matrix("attn_output", width, width);
}

void Recipe::gated_network(const std::string& suffix) {
  for (const char* name : {"ffn_gate", "ffn_up", "ffn_down"}) matrix(name + suffix, width, width);
}

void Recipe::experts(int count, int used) {
  set("expert_count", count);
  set("expert_used_count", used);
  set("expert_feed_forward_length", width);
  floats("ffn_gate_inp.weight", {width, count});
  for (const char* name : {"ffn_gate_exps", "ffn_up_exps", "ffn_down_exps"})
    stack(name, width, width, count);
}

const std::vector<Family>& families() {
  static const std::vector<Family> all = [] {
    std::vector<Family> joined;
    for (const auto list : {
             compressed_families,
             latent_families,
             llama_families,
             qwen35_families,
             window_families,
         }) {
      for (Family& family : list()) joined.push_back(std::move(family));
    }
    return joined;
  }();
  return all;
}

std::vector<Token> family_prompt(int length) {
  std::vector<Token> tokens(length);
  for (std::size_t i = 0; i < tokens.size(); ++i)
    tokens[i] = static_cast<Token>((i * i * 7 + i * 37 + 11) % Recipe::vocabulary);
  return tokens;
}

}  // namespace baton::testing
