#include "runtime/model/seeded_model.hpp"

#include <cmath>
#include <numeric>
#include <random>

#include "planner/blocks.hpp"
#include "runtime/import/gguf_writer.hpp"

namespace baton {
namespace {

std::vector<TensorInfo> list_tensors(const SeededModel& model) {
  const bool is_gpt2 = model.architecture == "gpt2";
  const std::int64_t head_length = model.width / model.heads;
  std::vector<TensorInfo> tensors;
  const auto vector = [&](const std::string& name, std::int64_t length) {
    tensors.push_back({name, {length}, TensorType::parse("F32")});
  };
  const auto norm = [&](const std::string& name, std::int64_t length) {
    vector(name + ".weight", length);
    if (is_gpt2) vector(name + ".bias", length);
  };
  const auto matrix = [&](const std::string& name, std::int64_t in, std::int64_t out, bool bias) {
    tensors.push_back({name + ".weight", {in, out}, model.type});
    if (bias) vector(name + ".bias", out);
  };

  matrix("token_embd", model.width, model.vocabulary, false);
  if (is_gpt2) matrix("position_embd", model.width, model.context, false);
  if (model.architecture == "llama") vector("rope_freqs.weight", head_length / 2);
  for (int layer = 0; layer < model.layers; ++layer) {
    const std::string block = fmt::format("blk.{}.", layer);
    norm(block + "attn_norm", model.width);
    if (is_gpt2) {
      matrix(block + "attn_qkv", model.width, 3 * model.width, true);
    } else {
      const bool bias = model.architecture == "qwen2";
      matrix(block + "attn_q", model.width, model.width, bias);
      matrix(block + "attn_k", model.width, model.kv_heads * head_length, bias);
      matrix(block + "attn_v", model.width, model.kv_heads * head_length, bias);
      matrix(block + "ffn_gate", model.width, model.inner_width, false);
    }
    if (model.architecture == "qwen3") {
      norm(block + "attn_q_norm", head_length);
      norm(block + "attn_k_norm", head_length);
    }
    matrix(block + "attn_output", model.width, model.width, is_gpt2);
    norm(block + "ffn_norm", model.width);
    matrix(block + "ffn_up", model.width, model.inner_width, is_gpt2);
    matrix(block + "ffn_down", model.inner_width, model.width, is_gpt2);
  }
  norm("output_norm", model.width);
  if (!model.tied) matrix("output", model.width, model.vocabulary, false);
  return tensors;
}

// A table of experts, which differ within each row.
void write_choices(GgufWriter& writer, const TensorInfo& table, const Metadata& metadata,
                   std::mt19937& random) {
  std::vector<float> experts(architecture_count(metadata, "expert_count").value_or(0));
  BATON_ASSERT(table.dim(0) <= std::ssize(experts));
  std::iota(experts.begin(), experts.end(), 0.0F);
  for (std::int64_t row = 0; row < table.dim(1); ++row) {
    for (std::size_t i = 0; i < experts.size(); ++i)  // std::shuffle differs between libraries
      std::swap(experts[i], experts[random() % (i + 1)]);
    writer.append_rows(std::span(experts).first(table.dim(0)));
  }
}

}  // namespace

TensorIndex SeededModel::index() const {
  const bool is_gpt2 = architecture == "gpt2";
  Metadata metadata;
  const auto set = [&](const char* key, Metadata::Value value) {
    metadata.values[architecture + '.' + key] = std::move(value);
  };
  metadata.values["general.architecture"] = architecture;
  metadata.values["tokenizer.ggml.model"] = std::string("none");
  set("vocab_size", vocabulary);
  set("block_count", std::int64_t{layers});
  set("context_length", context);
  set("embedding_length", width);
  set("feed_forward_length", inner_width);
  set("attention.head_count", heads);
  set("attention.head_count_kv", is_gpt2 ? heads : kv_heads);
  set(is_gpt2 ? "attention.layer_norm_epsilon" : "attention.layer_norm_rms_epsilon", 1e-5);
  if (!is_gpt2) set("rope.freq_base", 10000.0);
  return {list_tensors(*this), std::move(metadata), {}};
}

void SeededModel::write(const std::filesystem::path& path, const TensorIndex& contents) const {
  GgufWriter writer(path, contents.metadata, contents.tensors);
  std::mt19937 random(seed);
  for (const TensorInfo& tensor : contents.tensors) {
    if (tensor.type.name() == "I32") {
      write_choices(writer, tensor, contents.metadata, random);
      continue;
    }
    // Matrices keep a unit input at unit scale, gains are near 1 and biases near 0.
    const bool is_matrix = tensor.dims.size() > 1;
    const float centre = is_matrix || tensor.name.ends_with(".bias") ? 0 : 1;
    const float spread = is_matrix ? std::sqrt(3.0F / static_cast<float>(tensor.dims[0])) : 0.5F;
    // A recurrent state must fade, and slowly enough that early tokens still show.
    const float gain = tensor.name.ends_with(".ssm_a") ? -0.02F : 1;
    std::vector<float> row(tensor.dims[0]);
    for (std::int64_t r = 0; r < tensor.elements() / tensor.dim(0); ++r) {
      for (float& value : row) {
        value = gain * (centre + spread * (static_cast<float>(random() >> 8) * 0x1p-23F - 1));
      }
      writer.append_rows(row);
    }
  }
  writer.finish();
}

}  // namespace baton
