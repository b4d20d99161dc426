#include "planner/cache_shape.hpp"

#include <algorithm>
#include <span>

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

  template <typename Type>
  const Type* holds(std::string_view key) const {
    const auto found = metadata.values.find(architecture_key(metadata, key));
    return found == metadata.values.end() ? nullptr : std::get_if<Type>(&found->second);
  }

  // How many values the matrix `stem` puts out; 0 if there is none.
  std::int64_t outputs(std::string_view stem) const {
    const TensorInfo* matrix = block.find(stem);
    return matrix != nullptr ? std::min(matrix->dim(1), max_state_values) : 0;
  }

  // Linear attention whose tensors look like those of full attention.
  bool is_lightning() const {
    return block.find("attn_qkv") && !block.has_prefix("ssm_") &&
           holds<std::vector<std::int64_t>>("attention.recurrent_layers") &&
           count("attention.recurrent_layers") > 0;
  }

  bool is_recurrent() const {
    return block.has_prefix("ssm_") || block.has_prefix("time_mix_") ||
           block.has_prefix("shortconv.") || is_lightning();
  }

  // Linear attention has attn_k and attn_output too, but then no output projection of its own.
  bool attends() const {
    return !is_recurrent() || (block.find("ssm_out") && block.find("attn_output"));
  }

  bool is_feed_forward_only() const {
    return std::ranges::all_of(block.tensors, [](const auto& entry) {
      const std::string_view name = entry.first;
      return name.starts_with("ffn_") || name.starts_with("exp_probs") || name.contains("norm");
    });
  }
};

struct Convolution {
  double channels = 0;
  double values = 0;  // with k taps, it remembers the last k - 1 inputs of each channel
};

Convolution convolution_of(const Block& block) {
  Convolution all;
  for (const char* stem :
       {"ssm_conv1d", "ssm_conv1d_q", "ssm_conv1d_k", "ssm_conv1d_v", "shortconv.conv"}) {
    const TensorInfo* taps = block.find(stem);
    if (taps == nullptr || taps->elements() == 0) continue;
    const std::int64_t channels = taps->elements() / taps->dim(0);
    all.channels += channels;
    all.values += taps->elements() - channels;
  }
  return all;
}

// What a token gives a gated delta layer's recurrence: the convolution's inputs, a rate for each
// head, and a decay for each head or channel. 0 for other layers.
double delta_inputs(const Layer& layer) {
  const std::int64_t heads = layer.outputs("ssm_beta") + layer.outputs("ssm_ba") / 2;
  if (heads == 0) return 0;
  return convolution_of(layer.block).channels + heads + std::max(heads, layer.outputs("ssm_f_b"));
}

// Mamba 2 and gated delta networks keep a key's worth of state for each value that they put out.
std::optional<double> state_from_shapes(const Block& block) {
  const TensorInfo* taps = block.find("ssm_conv1d");
  const TensorInfo* norm = block.find("ssm_norm");
  const TensorInfo* output = block.find("ssm_out");
  if (!taps || !norm || !output || taps->elements() == 0 || norm->elements() == 0) {
    return std::nullopt;
  }
  const double values = output->dim(0);
  if (norm->elements() < values) return values * norm->elements();  // a norm for each head
  // The convolution runs over the values and two keys for each group.
  const double keys = (1.0 * taps->elements() / taps->dim(0) - values) / 2 / norm->dim(1);
  return keys > 0 ? std::optional(values * keys) : std::nullopt;
}

std::optional<double> state_values(const Layer& layer) {
  if (layer.is_lightning()) {
    const double values = layer.outputs("attn_qkv") / 3.0;
    return values * values /
           std::max<std::int64_t>(1, layer.count("attention.head_count").value_or(1));
  }
  if (layer.block.has_prefix("shortconv.")) return 0;
  if (const auto head = layer.count("wkv.head_size").value_or(0); head > 0) {
    const double width = layer.count("embedding_length").value_or(0);
    return width * (head + layer.count("token_shift_count").value_or(2));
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
  return state_from_shapes(layer.block);
}

// Architectures whose files leave the pattern out, or give only its period. One layer of each
// period sees the whole context.
struct WindowRule {
  std::string_view architecture;
  std::int64_t period;
  bool full_first = false;        // of its period, and otherwise last
  std::int64_t fixed_window = 0;  // whatever the file says
};

constexpr WindowRule window_rules[] = {{"afmoe", 4},
                                       {"cohere2", 4},
                                       {"cohere2moe", 4, true},
                                       {"exaone-moe", 4},
                                       {"gemma2", 2},
                                       {"gemma3", 6},
                                       {"gemma3n", 5},
                                       {"gpt-oss", 2},
                                       {"laguna", 4, true},
                                       {"llama4", 4, false, 8192},
                                       {"olmo2", 4},
                                       {"plamo3", 8},
                                       {"smallthinker", 4, true, 4096}};

// 0 for a full cache, which is also the safe reading of a pattern that is not known.
std::int64_t window_of(const Layer& layer) {
  if (layer.count("attention.compress_ratios") > 0) return 0;  // it keeps older tokens too
  const auto architecture = layer.metadata.get_or<std::string>("general.architecture", "");
  const auto* rule = std::ranges::find(window_rules, architecture, &WindowRule::architecture);
  const bool has_rule = rule != std::end(window_rules);

  const auto stated = layer.count("attention.sliding_window");
  if (stated == 0 || (!stated && architecture != "llama4")) return 0;
  const std::int64_t window = std::max(stated.value_or(0), has_rule ? rule->fixed_window : 0);

  constexpr std::string_view key = "attention.sliding_window_pattern";
  if (layer.holds<std::vector<std::int64_t>>(key)) return layer.count(key) > 0 ? window : 0;
  if (!has_rule) return 0;
  const std::int64_t period = layer.holds<std::int64_t>(key) ? *layer.count(key) : rule->period;
  return period == 0 || layer.number % period == (rule->full_first ? 0 : period - 1) ? 0 : window;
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

// Sparse attention keeps a key for each token, by which it picks the tokens to attend to. Where it
// picks whole blocks there is room for their pooled keys too, and for the gate that pools them.
std::int64_t indexer_width(const Layer& layer) {
  return layer.outputs("indexer.attn_k") + 2 * layer.outputs("indexer.k_proj") +
         2 * layer.outputs("indexer_compressor_gate");
}

// From GLM-5.2 on, most layers reuse the picks of the last indexer before them. Its first files do
// not list those layers, and are known by their context.
bool shares_indexer(const Layer& layer) {
  if (layer.metadata.get_or<std::string>("general.architecture", "") != "glm-dsa") return false;
  if (const auto has_own = layer.count("attention.indexer.types")) return has_own == 0;
  return layer.count("context_length") >= 1 << 20 && layer.number > 2 && layer.number % 4 != 2;
}

// DeepSeek V4's one key is also its value. Beside it in the window are the inputs of the layer's
// compressors, from which each pool is made once its last token has come.
CacheShape compressed_attention(const Layer& layer) {
  const std::int64_t key = layer.outputs("attn_kv");
  CacheShape shape{.kind = CacheKind::windowed,
                   .key_width = key,
                   .window = layer.count("attention.sliding_window").value_or(0),
                   .pool_size = layer.count("attention.compress_ratios").value_or(0)};
  if (shape.pool_size == 0) return shape;
  const std::int64_t inputs = layer.outputs("attn_compressor_kv");
  const std::int64_t indexer_inputs = layer.outputs("indexer_compressor_kv");
  const std::int64_t overlap = inputs > key ? 2 : 1;
  shape.key_width += 2 * (inputs + indexer_inputs);
  shape.pool_span = overlap * shape.pool_size;
  shape.pool_width = key + indexer_inputs / overlap;
  return shape;
}

std::optional<CacheShape> attention_of(const Layer& layer) {
  if (layer.outputs("attn_kv") > 0 && layer.count("attention.compress_ratios") &&
      layer.count("attention.sliding_window") > 0) {
    return compressed_attention(layer);
  }
  std::optional<CacheShape> shape;
  if (const std::int64_t latent = layer.outputs("attn_kv_a_mqa"); latent > 0) {
    shape = CacheShape{CacheKind::latent, latent};
  }
  if (!shape) shape = attention_from_metadata(layer);
  if (!shape) shape = attention_from_shapes(layer);
  if (shape && !shares_indexer(layer)) shape->key_width += indexer_width(layer);
  return shape;
}

std::optional<CacheShape> shape_of(const Layer& layer) {
  auto shape = layer.attends() ? attention_of(layer) : CacheShape{CacheKind::recurrent};
  const auto state = layer.is_recurrent() ? state_values(layer) : 0.0;
  if (!shape || !state) return std::nullopt;

  const double values = *state + (layer.is_recurrent() ? convolution_of(layer.block).values : 0);
  if (std::max(shape->key_width, shape->value_width) > max_width || values > max_state_values) {
    throw InputError("layer {}'s cache is beyond the limit of {} values a token and {} of state",
                     layer.number, max_width, format_bytes(max_state_values * sizeof(float)));
  }
  shape->state_bytes = static_cast<Bytes>(values) * sizeof(float);
  if (const double inputs = delta_inputs(layer); inputs > 0) {
    const double kept = recurrent_states * *state + recurrent_rows * inputs;
    shape->rollback_bytes = static_cast<Bytes>(std::clamp<double>(
                                kept - values, 0, recurrent_rows * max_state_values)) *
                            sizeof(float);
  }
  return shape;
}

// The last `shared_kv_layers` layers read the cache of the last earlier layer of their kind.
void mark_borrowers(std::vector<std::optional<CacheShape>>& shapes, const Layer& first) {
  constexpr std::string_view key = "attention.shared_kv_layers";
  const double* written_as_real = first.holds<double>(key);
  const double shared = written_as_real ? *written_as_real : first.count(key).value_or(0);
  if (!(shared > 0 && shared < shapes.size())) return;
  const int owners = static_cast<int>(shapes.size()) - static_cast<int>(shared);
  for (auto& shape : std::span(shapes).subspan(owners)) {
    for (int owner = 0; owner < owners && shape && shape->key_width > 0; ++owner) {
      if (shapes[owner] && shapes[owner]->kind == shape->kind) shape->borrowed_from = owner;
    }
  }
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
  return std::min<std::int64_t>(
      workload.context,
      std::max(window, pool_span) + std::max(workload.micro_batch, rollback_reach));
}

std::int64_t CacheShape::pools(std::int64_t tokens) const {
  return pool_size > 0 ? (tokens + pool_size - 1) / pool_size : 0;
}

Bytes CacheShape::pool_bytes(TensorType cache_type) const {
  return CacheShape{.key_width = pool_width}.token_bytes(cache_type);
}

Bytes CacheShape::bytes(const Workload& workload) const {
  if (borrowed_from) return 0;
  return (tokens_kept(workload) * token_bytes(workload.cache_type) +
          pools(workload.context) * pool_bytes(workload.cache_type) + state_bytes +
          rollback_bytes) *
         workload.streams;
}

std::vector<std::optional<CacheShape>> cache_shapes(const TensorIndex& index) {
  const Blocks blocks = group_blocks(index);
  const auto layer = [&](std::size_t number) {
    return Layer{index.metadata, blocks.layers[number], static_cast<int>(number)};
  };
  std::vector<std::optional<CacheShape>> shapes(blocks.layers.size());
  for (std::size_t i = 0; i < shapes.size(); ++i) shapes[i] = shape_of(layer(i));
  if (!shapes.empty()) mark_borrowers(shapes, layer(0));
  for (std::size_t i = 1; i < shapes.size(); ++i) {
    if (shapes[i] && shapes[i - 1] && shares_indexer(layer(i)))
      shapes[i]->picked_by = shapes[i - 1]->picked_by.value_or(i - 1);
  }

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
