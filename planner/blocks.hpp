#pragma once

// What GGUF's names say about a checkpoint: which tensors make up each layer, and what they do.

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "planner/tensor_index.hpp"

namespace baton {

inline constexpr int max_layers = 1024;
inline constexpr std::int64_t usual_head_width = 128;  // for a manifest, which has no head counts

// Tensors by name, less any "blk.N." in front. It borrows from a TensorIndex.
struct Block {
  std::map<std::string_view, const TensorInfo*> tensors;

  // The tensor called `stem` or `stem`.weight, or null.
  const TensorInfo* find(std::string_view stem) const;
  bool has_prefix(std::string_view prefix) const;
};

struct Blocks {
  std::vector<Block> layers;  // the pipeline
  std::vector<Block> extra;   // multi-token prediction blocks after it
  Block outside;
};

// Throws InputError if a layer is missing or there are more than max_layers.
Blocks group_blocks(const TensorIndex& index);

// The width of the hidden state, or 0 if no tensor tells. The order of dims does not matter.
std::int64_t model_width(std::span<const TensorInfo> tensors);

// Whether a tensor of this name is a matrix whose rows are as wide as the hidden state.
bool reads_hidden_state(std::string_view name);

inline bool is_of_routed_experts(std::string_view name) { return name.contains("_exps."); }

// The metadata key "<architecture>.<key>".
std::string architecture_key(const Metadata& metadata, std::string_view key);

// The count under that key, which may be one for all layers or a list with one for each. Throws
// InputError if it is negative or above 2^30.
std::optional<std::int64_t> architecture_count(const Metadata& metadata, std::string_view key,
                                               int layer = 0);

}  // namespace baton
