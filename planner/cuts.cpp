#include "planner/cuts.hpp"

#include <algorithm>
#include <numeric>

#include "planner/blocks.hpp"
#include "planner/requantise.hpp"

namespace baton {
namespace {

// Kernels are fastest on multiples of these.
constexpr std::int64_t columns_in_unit = 32;
constexpr std::int64_t tokens_in_unit = 64;

// A matrix, or a vector with a value for each of its rows.
struct Target {
  std::string stem;
  int axis = 0;
  std::vector<std::int64_t> sections;  // empty for one
};

class Cutter {
 public:
  Cutter(const TensorIndex& index, std::optional<TensorType> rung)
      : index_(index), blocks_(group_blocks(index)), caches_(cache_shapes(index)), rung_(rung) {}

  Cuts cut_all() && {
    std::vector<std::int64_t> heads;
    for (int layer = 0; layer < std::ssize(blocks_.layers); ++layer) {
      heads.push_back(head_units(layer));
      heads[owner_of(layer)] = std::gcd(heads[owner_of(layer)], heads.back());
    }
    for (int layer = 0; const Block& block : blocks_.layers) {
      cut(block, Part::heads, heads[owner_of(layer++)], head_targets(block));
      cut_columns(block, Part::columns, "");
      cut_columns(block, Part::shared_columns, "_shexp");
      cut_experts(block);
    }
    if (const TensorInfo* table = blocks_.outside.find("token_embd")) {
      cut(blocks_.outside, Part::vocabulary,
          table->dim(1) / std::gcd(table->dim(1), tokens_in_unit),
          {{"token_embd", 1}, {"per_layer_token_embd", 1}, {"output", 1}});
    }
    return std::move(cuts_);
  }

 private:
  // Layers that read one cache divide their heads alike.
  int owner_of(int layer) const {
    return caches_[layer] ? caches_[layer]->borrowed_from.value_or(layer) : layer;
  }

  std::int64_t blocks_in_row(const TensorInfo& matrix) const {
    const TensorType kept = rung_ ? requantised_type(matrix, *rung_) : matrix.type;
    return matrix.dim(0) / std::lcm(matrix.type.block_elements(), kept.block_elements());
  }

  static std::vector<Target> head_targets(const Block& block) {
    std::vector<Target> targets{{"attn_output", 0}, {"attn_sinks", 0}, {"attn_q", 1},
                                {"attn_k", 1},      {"attn_v", 1},     {"attn_q_b", 1},
                                {"attn_kv_b", 1},   {"attn_k_b", 2},   {"attn_v_b", 2}};
    const TensorInfo* fused = block.find("attn_qkv");
    if (const TensorInfo* output = block.find("attn_output"); fused && output) {
      const std::int64_t keys = (fused->dim(1) - output->dim(0)) / 2;
      targets.push_back({"attn_qkv", 1, {output->dim(0), keys, keys}});
    }
    return targets;
  }

  // False if it has a tensor that may reach across heads, as a norm over all of them does.
  static bool has_separate_heads(const Block& block) {
    std::vector<Target> known = head_targets(block);
    for (const char* whole : {"attn_norm", "attn_q_norm", "attn_k_norm", "attn_q_a",
                              "attn_q_a_norm", "attn_kv_a_mqa", "attn_kv_a_norm"})
      known.push_back({whole});
    const TensorInfo* norm = block.find("attn_q_norm");
    return (norm == nullptr || norm->dim(0) < block.find("attn_output")->dim(0)) &&
           std::ranges::all_of(block.tensors, [&](const auto& tensor) {
             const std::string_view stem = tensor.first.substr(0, tensor.first.find('.'));
             return !stem.starts_with("attn_") || std::ranges::contains(known, stem, &Target::stem);
           });
  }

  std::int64_t head_units(int layer) const {
    const Block& block = blocks_.layers[layer];
    const std::optional<CacheShape>& cache = caches_[layer];
    const TensorInfo* output = block.find("attn_output");
    if (output == nullptr || !cache || cache->key_width == 0 || cache->state_bytes > 0 ||
        cache->pool_size > 0 || !has_separate_heads(block))
      return 1;
    const auto count = [&](const char* key) {
      return architecture_count(index_.metadata, key, layer);
    };
    const auto heads = count("attention.head_count");
    const bool is_latent = cache->kind == CacheKind::latent;
    if (block.find("attn_qkv") != nullptr && cache->key_width != cache->value_width) return 1;
    const std::int64_t apart =
        is_latent ? heads.value_or(output->dim(0) / usual_head_width)
                  : count("attention.head_count_kv")
                        .value_or(heads.value_or(cache->key_width / usual_head_width));
    return apart > 0 ? std::gcd(apart, blocks_in_row(*output)) : 1;
  }

  void cut_columns(const Block& block, Part part, const std::string& suffix) {
    const TensorInfo* down = block.find("ffn_down" + suffix);
    if (down == nullptr) return;
    const std::int64_t runs = down->dim(0) / std::gcd(down->dim(0), columns_in_unit);
    cut(block, part, std::gcd(runs, blocks_in_row(*down)),
        {{"ffn_down" + suffix, 0}, {"ffn_up" + suffix, 1}, {"ffn_gate" + suffix, 1}});
  }

  // Their biases and scales are small, and stay whole.
  void cut_experts(const Block& block) {
    const TensorInfo* down = block.find("ffn_down_exps");
    if (down == nullptr) return;
    cut(block, Part::experts, down->dim(2),
        {{"ffn_down_exps", 2}, {"ffn_up_exps", 2}, {"ffn_gate_exps", 2}, {"ffn_gate_up_exps", 2}});
  }

  // All of the part's tensors or, if one of them does not divide, none.
  void cut(const Block& block, Part part, std::int64_t units, const std::vector<Target>& targets) {
    if (units < 2) return;
    Cuts made;
    for (auto [stem, axis, sections] : targets) {
      const TensorInfo* tensor = block.find(stem);
      if (tensor == nullptr) continue;
      if (sections.empty()) sections = {tensor->dim(axis)};
      const auto divides = [&](std::int64_t length) { return length > 0 && length % units == 0; };
      if (!std::ranges::all_of(sections, divides) ||
          std::reduce(sections.begin(), sections.end()) != tensor->dim(axis))
        return;
      made[tensor->name] = {part, axis, units, sections};
      const TensorInfo* bias = axis == 1 ? block.find(stem + ".bias") : nullptr;
      if (bias == nullptr) continue;
      if (bias->elements() != tensor->dim(1) || bias->dim(1) != 1 ||
          bias->type.block_elements() > 1)
        return;
      made[bias->name] = {part, 0, units, sections};
    }
    cuts_.merge(made);
  }

  const TensorIndex& index_;
  Blocks blocks_;
  std::vector<std::optional<CacheShape>> caches_;
  std::optional<TensorType> rung_;
  Cuts cuts_;
};

}  // namespace

Cuts cuts_of(const TensorIndex& index, std::optional<TensorType> rung) {
  return Cutter(index, rung).cut_all();
}

}  // namespace baton
