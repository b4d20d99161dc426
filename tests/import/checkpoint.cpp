#include "tests/import/checkpoint.hpp"

#include <fmt/ranges.h>
#include <ggml.h>

namespace baton::testing {
namespace {

template <typename T>
std::string bytes_of(T value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

std::string json_object(const std::map<std::string, std::string>& members) {
  std::string text;
  for (const auto& [key, value] : members) text += fmt::format(",\"{}\":{}", key, value);
  return '{' + text.erase(0, 1) + '}';
}

std::string safetensors(const std::map<std::string, Checkpoint::Tensor>& tensors,
                        const std::string& dtype) {
  std::map<std::string, std::string> entries{{"__metadata__", R"({"format":"pt"})"}};
  std::string data;
  for (const auto& [name, tensor] : tensors) {
    const std::size_t begin = data.size();
    std::int64_t count = 1;
    for (const std::int64_t dim : tensor.shape) count *= dim;
    for (std::int64_t i = 0; i < count; ++i) {
      const float value = tensor.first + static_cast<float>(i % 251);
      data += dtype == "F16"    ? bytes_of(ggml_fp32_to_fp16(value))
              : dtype == "BF16" ? bytes_of(ggml_fp32_to_bf16(value))
                                : bytes_of(value);
    }
    entries[name] = fmt::format(R"({{"dtype":"{}","shape":{},"data_offsets":[{},{}]}})", dtype,
                                tensor.shape, begin, data.size());
  }
  const std::string header = json_object(entries);
  return bytes_of<std::uint64_t>(header.size()) + header + data;
}

}  // namespace

Checkpoint Checkpoint::llama() {
  return {{{"architectures", R"(["LlamaForCausalLM"])"},
           {"hidden_size", "64"},
           {"intermediate_size", "40"},
           {"num_hidden_layers", "1"},
           {"num_attention_heads", "2"},
           {"num_key_value_heads", "1"},
           {"max_position_embeddings", "8192"},
           {"tie_word_embeddings", "true"},
           {"vocab_size", "300"}},
          {{"model.embed_tokens.weight", {{300, 64}}},
           {"model.norm.weight", {{64}}},
           {"model.layers.0.input_layernorm.weight", {{64}}},
           {"model.layers.0.post_attention_layernorm.weight", {{64}}},
           {"model.layers.0.self_attn.q_proj.weight", {{64, 64}}},
           {"model.layers.0.self_attn.k_proj.weight", {{32, 64}}},
           {"model.layers.0.self_attn.v_proj.weight", {{32, 64}}},
           {"model.layers.0.self_attn.o_proj.weight", {{64, 64}}},
           {"model.layers.0.mlp.gate_proj.weight", {{40, 64}, 1}},
           {"model.layers.0.mlp.up_proj.weight", {{40, 64}, 2}},
           {"model.layers.0.mlp.down_proj.weight", {{64, 40}}}}};
}

Checkpoint Checkpoint::gpt2() {
  Checkpoint checkpoint{{{"model_type", R"("gpt2")"},
                         {"n_embd", "64"},
                         {"n_inner", "40"},
                         {"n_layer", "1"},
                         {"n_head", "2"},
                         {"n_positions", "16"},
                         {"vocab_size", "300"}},
                        {{"wte.weight", {{300, 64}}},
                         {"wpe.weight", {{16, 64}}},
                         {"h.0.attn.bias", {{1, 1, 16, 16}}}}};
  const std::map<std::string, std::vector<std::int64_t>> modules{{"ln_f", {64}},
                                                                 {"h.0.ln_1", {64}},
                                                                 {"h.0.ln_2", {64}},
                                                                 {"h.0.attn.c_attn", {64, 192}},
                                                                 {"h.0.attn.c_proj", {64, 64}},
                                                                 {"h.0.mlp.c_fc", {64, 40}},
                                                                 {"h.0.mlp.c_proj", {40, 64}}};
  for (const auto& [name, shape] : modules) {
    checkpoint.tensors[name + ".weight"] = {shape};
    checkpoint.tensors[name + ".bias"] = {{shape.back()}};
  }
  return checkpoint;
}

Files Checkpoint::files() const {
  Files files = other_files;
  files.emplace("config.json", json_object(config));
  if (!sharded) {
    files.emplace("model.safetensors", safetensors(tensors, dtype));
    return files;
  }
  std::map<std::string, std::string> places;
  for (const auto& entry : tensors) {
    const std::string name = fmt::format("part-{}.safetensors", places.size());
    files.emplace(name, safetensors({entry}, dtype));
    places[entry.first] = '"' + name + '"';
  }
  files.emplace("model.safetensors.index.json", json_object({{"weight_map", json_object(places)}}));
  return files;
}

std::filesystem::path Checkpoint::write(const TempDir& dir) const {
  for (const auto& [name, content] : files()) dir.write("tiny/" + name, content);
  return dir / "tiny";
}

}  // namespace baton::testing
