#include "planner/blocks.hpp"

#include <algorithm>
#include <array>

#include "base/text.hpp"

namespace baton {
namespace {

struct SplitName {
  std::optional<std::uint64_t> block;
  std::string_view rest;
};

SplitName split_name(std::string_view name) {
  constexpr std::string_view prefix = "blk.";
  const std::size_t dot = name.find('.', prefix.size());
  if (!name.starts_with(prefix) || dot == name.npos) return {std::nullopt, name};
  const auto block = parse_number<std::uint64_t>(name.substr(prefix.size(), dot - prefix.size()));
  return {block, block ? name.substr(dot + 1) : name};
}

// The metadata counts multi-token blocks even where the file leaves their tensors out, except in
// DeepSeek V4's files.
std::size_t pipeline_length(const Metadata& metadata, const std::vector<Block>& blocks) {
  const auto predicts = [](const Block& block) { return block.has_prefix("nextn."); };
  if (const auto count = architecture_count(metadata, "block_count")) {
    const bool counts_them =
        metadata.get_or<std::string>("general.architecture", "") != "deepseek4" ||
        std::ranges::any_of(blocks, predicts);
    const auto extra =
        counts_them ? architecture_count(metadata, "nextn_predict_layers").value_or(0) : 0;
    return std::clamp<std::int64_t>(*count - extra, 0, max_layers + 1);
  }
  std::size_t length = blocks.size();
  while (length > 0 && predicts(blocks[length - 1])) --length;
  return length;
}

}  // namespace

const TensorInfo* Block::find(std::string_view stem) const {
  auto found = tensors.find(std::string(stem) + ".weight");
  if (found == tensors.end()) found = tensors.find(stem);
  return found == tensors.end() ? nullptr : found->second;
}

bool Block::has_prefix(std::string_view prefix) const {
  const auto found = tensors.lower_bound(prefix);
  return found != tensors.end() && found->first.starts_with(prefix);
}

Blocks group_blocks(const TensorIndex& index) {
  Blocks blocks;
  for (const TensorInfo& tensor : index.tensors) {
    const auto [number, rest] = split_name(tensor.name);
    if (number >= std::uint64_t{max_layers}) {
      throw InputError("tensor '{}' is beyond the limit of {} layers", tensor.name, max_layers);
    }
    if (number >= blocks.layers.size()) blocks.layers.resize(*number + 1);
    Block& block = number ? blocks.layers[*number] : blocks.outside;
    if (const auto [other, added] = block.tensors.emplace(rest, &tensor); !added) {
      throw InputError("'{}' and '{}' name the same tensor", other->second->name, tensor.name);
    }
  }

  const std::size_t length = pipeline_length(index.metadata, blocks.layers);
  for (std::size_t layer = 0; layer < length; ++layer) {
    if (layer >= blocks.layers.size() || blocks.layers[layer].tensors.empty()) {
      throw InputError(
          "layer {0} of the model's {1} is missing: no tensor is named 'blk.{0}.*' or "
          "'*.layers.{0}.*'",
          layer, length);
    }
  }
  blocks.extra.assign(blocks.layers.begin() + length, blocks.layers.end());
  blocks.layers.resize(length);
  return blocks;
}

std::int64_t model_width(std::span<const TensorInfo> tensors) {
  std::int64_t from_embedding = 0;
  for (const TensorInfo& tensor : tensors) {
    const std::string_view name = split_name(tensor.name).rest;
    if (name == "output_norm.weight" || name == "attn_norm.weight") return tensor.elements();
    if (name == "token_embd.weight") from_embedding = std::min(tensor.dim(0), tensor.dim(1));
  }
  return from_embedding;
}

bool reads_hidden_state(std::string_view name) {
  constexpr auto readers = std::to_array<std::string_view>(
      {"token_embd.weight", "output.weight", "attn_q.weight", "attn_k.weight", "attn_v.weight",
       "attn_qkv.weight", "attn_kv_a_mqa.weight", "ffn_up.weight", "ffn_gate.weight",
       "ffn_gate_up_exps.weight", "ffn_up_exps.weight", "ffn_gate_exps.weight"});
  return std::ranges::contains(readers, split_name(name).rest);
}

std::string architecture_key(const Metadata& metadata, std::string_view key) {
  return fmt::format("{}.{}", metadata.get_or<std::string>("general.architecture", ""), key);
}

std::optional<std::int64_t> architecture_count(const Metadata& metadata, std::string_view key,
                                               int layer) {
  const std::string name = architecture_key(metadata, key);
  const auto found = metadata.values.find(name);
  if (found == metadata.values.end()) return std::nullopt;

  const auto* list = std::get_if<std::vector<std::int64_t>>(&found->second);
  if (list != nullptr && layer >= std::ssize(*list)) {
    throw InputError("the model's metadata key '{}' has no entry for layer {}", name, layer);
  }
  const std::int64_t count = list != nullptr ? (*list)[layer] : metadata.get<std::int64_t>(name);
  if (count < 0 || count > std::int64_t{1} << 30) {
    throw InputError("the model's metadata key '{}' is out of range: {}", name, count);
  }
  return count;
}

}  // namespace baton
