#include "planner/cache_shape.hpp"

#include <algorithm>

#include "planner/blocks.hpp"

namespace baton {
namespace {

// Each is far above any real model's, and keeps a whole cache's bytes from overflowing.
constexpr std::int64_t max_width = 1 << 20;
constexpr std::int64_t max_state_values = std::int64_t{1} << 32;

// One layer's tensors and its view of the metadata.
struct Layer {
  const Metadata& metadata;
  const Block& block;
  int number;

  std::optional<std::int64_t> count(std::string_view key) const {
    return architecture_count(metadata, key, number);
  }

  // How many values the matrix `stem` puts out; 0 if there is none.
  std::int64_t outputs(std::string_view stem) const {
    const TensorInfo* matrix = block.find(stem);
    return matrix != nullptr ? std::min(matrix->dim(1), max_state_values) : 0;
  }

  bool is_recurrent() const {
    return block.has_prefix("ssm_") || block.has_prefix("time_mix_") ||
           block.has_prefix("shortconv.");
  }

  // Linear attention has attn_k and attn_output too, but then no output projection of its own.
  bool attends() const {
    return !is_recurrent() || (block.find("ssm_out") && block.find("attn_output"));
  }

  bool is_feed_forward_only() const {
    return std::ranges::all_of(block.tensors, [](const auto& entry) {
      const std::string_view name = entry.first;
      return name.starts_with("ffn_") || name.starts_with("exp_probs") ||
             name.find("norm") != name.npos;
    });
  }
};

// A convolution of k taps remembers the last k - 1 inputs of each channel.
double convolution_values(const Block& block) {
  double values = 0;
  for (const char* stem :
       {"ssm_conv1d", "ssm_conv1d_q", "ssm_conv1d_k", "ssm_conv1d_v", "shortconv.conv"}) {
    const TensorInfo* taps = block.find(stem);
    if (taps == nullptr || taps->elements() == 0) continue;
    const std::int64_t channels = taps->elements() / taps->dim(0);
    values += taps->elements() - channels;
  }
  return values;
}

std::optional<double> state_values(const Layer& layer) {
  if (layer.block.has_prefix("shortconv.")) return 0;
  if (const auto head = layer.count("wkv.head_size")) {
    const double width = layer.count("embedding_length").value_or(0);
    return width * (*head + layer.count("token_shift_count").value_or(2));
  }
  const TensorInfo* decay = layer.block.find("ssm_a");
  if (layer.block.find("ssm_conv1d_k") && decay != nullptr && decay->elements() > 0) {
    // Delta attention keeps a matrix of keys by values for each head.
    return 1.0 * layer.outputs("attn_k") * layer.outputs("attn_v") / decay->elements();
  }
  const auto state = layer.count("ssm.state_size");
  const auto inner = layer.count("ssm.inner_size");
  if (state && inner) return *state * *inner;
  if (layer.block.find("ssm_x") && decay != nullptr) return decay->elements();  // Mamba 1
  return std::nullopt;
}

// Only a pattern that names each layer is trusted; a full cache is the safe reading of the rest.
std::int64_t window_of(const Layer& layer) {
  const auto& values = layer.metadata.values;
  constexpr std::string_view key = "attention.sliding_window_pattern";
  const auto pattern = values.find(architecture_key(layer.metadata, key));
  if (pattern == values.end()) return 0;
  if (!std::holds_alternative<std::vector<std::int64_t>>(pattern->second)) return 0;
  if (layer.count("attention.compress_ratios") > 0) return 0;  // it keeps older tokens too
  return layer.count(key) == 0 ? 0 : layer.count("attention.sliding_window").value_or(0);
}

std::optional<CacheShape> attention_from_metadata(const Layer& layer) {
  const auto heads = layer.count("attention.head_count");
  const auto width = layer.count("embedding_length");
  if (!heads || !width) return std::nullopt;
  const std::int64_t cached_heads = layer.count("attention.head_count_kv").value_or(*heads);
  if (*heads == 0 || cached_heads == 0 || layer.is_feed_forward_only()) return CacheShape{};

  const std::int64_t window = window_of(layer);
  const auto head_width = [&](const std::string& key) {
    const std::int64_t usual = layer.count(key).value_or(*width / *heads);
    return window > 0 ? layer.count(key + "_swa").value_or(usual) : usual;
  };
  return CacheShape{.kind = window > 0 ? CacheKind::windowed : CacheKind::full,
                    .key_width = cached_heads * head_width("attention.key_length"),
                    .value_width = cached_heads * head_width("attention.value_length"),
                    .window = window};
}

std::optional<CacheShape> attention_from_shapes(const Layer& layer) {
  if (const std::int64_t keys = layer.outputs("attn_k"); keys > 0) {
    const std::int64_t values = layer.outputs("attn_v");
    return CacheShape{CacheKind::full, keys, values > 0 ? values : keys};
  }
  if (const TensorInfo* fused = layer.block.find("attn_qkv")) {
    const TensorInfo* output = layer.block.find("attn_output");
    const std::int64_t queries = (output != nullptr ? output : fused)->dim(0);
    const std::int64_t each = (fused->dim(1) - queries) / 2;
    if (each > 0) return CacheShape{CacheKind::full, each, each};
  }
  return std::nullopt;
}

std::optional<CacheShape> attention_of(const Layer& layer) {
  std::optional<CacheShape> shape;
  if (const std::int64_t latent = layer.outputs("attn_kv_a_mqa"); latent > 0) {
    shape = CacheShape{CacheKind::latent, latent};
  }
  if (!shape) shape = attention_from_metadata(layer);
  if (!shape) shape = attention_from_shapes(layer);
  // Sparse attention keeps one more key a token, by which it picks the tokens to attend to.
  if (shape) shape->key_width += layer.outputs("indexer.attn_k") + layer.outputs("indexer.k_proj");
  return shape;
}

std::optional<CacheShape> shape_of(const Layer& layer) {
  auto shape = layer.attends() ? attention_of(layer) : CacheShape{CacheKind::recurrent};
  const auto state = layer.is_recurrent() ? state_values(layer) : 0.0;
  if (!shape || !state) return std::nullopt;

  const double values = *state + (layer.is_recurrent() ? convolution_values(layer.block) : 0);
  if (std::max(shape->key_width, shape->value_width) > max_width || values > max_state_values) {
    throw InputError("layer {}'s cache is beyond the limit of {} values a token and {} of state",
                     layer.number, max_width, format_bytes(max_state_values * sizeof(float)));
  }
  shape->state_bytes = static_cast<Bytes>(values) * sizeof(float);
  return shape;
}

}  // namespace

Bytes CacheShape::token_bytes(TensorType cache_type) const {
  const auto blocks = [block = cache_type.block_elements()](std::int64_t values) {
    return (values + block - 1) / block;
  };
  return (blocks(key_width) + blocks(value_width)) * cache_type.block_bytes() + stated_token_bytes;
}

std::int64_t CacheShape::tokens_kept(const Workload& workload) const {
  if (kind != CacheKind::windowed) return workload.context;
  // The first token of a micro-batch still needs its window once the last one is stored.
  return std::min<std::int64_t>(workload.context, window + workload.micro_batch);
}

Bytes CacheShape::bytes(const Workload& workload) const {
  return (tokens_kept(workload) * token_bytes(workload.cache_type) + state_bytes) *
         workload.streams;
}

std::vector<std::optional<CacheShape>> cache_shapes(const TensorIndex& index) {
  const Blocks blocks = group_blocks(index);
  const auto layer = [&](std::size_t number) {
    return Layer{index.metadata, blocks.layers[number], static_cast<int>(number)};
  };
  std::vector<std::optional<CacheShape>> shapes(blocks.layers.size());
  for (std::size_t i = 0; i < shapes.size(); ++i) shapes[i] = shape_of(layer(i));

  // Hybrid models give feed-forward networks layers of their own. A listing with nothing else is
  // more likely incomplete, and stays unknown.
  if (std::ranges::none_of(shapes, [](const auto& shape) { return shape.has_value(); }))
    return shapes;
  for (std::size_t i = 0; i < shapes.size(); ++i) {
    if (!shapes[i] && layer(i).is_feed_forward_only()) shapes[i] = CacheShape{};
  }
  return shapes;
}

}  // namespace baton
