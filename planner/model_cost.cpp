#include "planner/model_cost.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "planner/blocks.hpp"
#include "planner/requantise.hpp"

namespace baton {
namespace {

constexpr std::int64_t max_dimension = 1 << 24;  // keeps scratch sizes from overflowing

bool is_routed_expert(const TensorInfo& tensor) {
  return is_of_routed_experts(tensor.name) && tensor.dims.size() > 1;
}

bool starts_with_any(std::string_view name, std::initializer_list<std::string_view> prefixes) {
  return std::ranges::any_of(prefixes, [&](auto prefix) { return name.starts_with(prefix); });
}

double flops_of(const TensorInfo& tensor) { return 2.0 * tensor.elements(); }

void leave_unused(ModelCost& model, const TensorInfo& tensor) {
  model.unused_bytes += tensor.bytes();
  if (is_routed_expert(tensor)) model.unused_expert_bytes += tensor.bytes();
  model.unused_tensors.push_back(tensor.name);
}

void price_outside(ModelCost& model, const Block& outside) {
  std::vector<std::string_view> unknown;
  for (const auto& [name, tensor] : outside.tensors) {
    if (starts_with_any(name, {"output", "cls"})) {
      model.head_bytes += tensor->bytes();
      model.head_flops += flops_of(*tensor);
    } else if (name.starts_with("rope_")) {
      model.shared_bytes += tensor->bytes();
    } else if (starts_with_any(name, {"nextn.", "v.", "a.", "mm.", "buffer."})) {
      leave_unused(model, *tensor);
    } else {
      model.embedding_bytes += tensor->bytes();
      const bool is_table = name.contains("embd") || name.contains("embed");
      if (!is_table && !starts_with_any(name, {"token_", "per_layer_"})) unknown.push_back(name);
    }
  }
  if (!unknown.empty()) {
    model.notes.push_back(
        fmt::format("tensors of unknown use count with the embedding: {:.60?}{}", unknown.front(),
                    unknown.size() > 1 ? fmt::format(" and {} more", unknown.size() - 1) : ""));
  }
  const TensorInfo* table = outside.find("token_embd");
  const TensorInfo* head = outside.find("output");
  if (head == nullptr && table != nullptr) {
    head = table;
    model.tied_bytes = table->bytes();
    model.head_bytes += table->bytes();
    model.head_flops += flops_of(*table);
  }
  if (head != nullptr) model.vocabulary = head->dim(1);
}

std::int64_t count_experts(const Block& layer) {
  std::int64_t experts = 0;
  for (const auto& [name, tensor] : layer.tensors) {
    if (is_routed_expert(*tensor) && name.ends_with(".weight")) {
      experts = std::max(experts, tensor->dim(2));
    }
  }
  return experts;
}

void choose_experts(ModelCost& model, const Blocks& blocks, const Metadata& metadata,
                    const Cluster& cluster) {
  for (const Block& layer : blocks.layers) {
    model.experts = std::clamp<std::int64_t>(count_experts(layer), model.experts, max_dimension);
  }
  if (model.experts == 0) return;

  if (const auto used = architecture_count(metadata, "expert_used_count"); used > 0) {
    model.experts_used = *used;
    if (cluster.experts_used && cluster.experts_used != used) {
      model.notes.push_back(fmt::format("experts_used is ignored: the model uses {}", *used));
    }
  } else if (cluster.experts_used) {
    model.experts_used = *cluster.experts_used;
  } else {
    model.experts_used = std::min(model.experts, model.experts > 16 ? 8 : 2);
    model.notes.push_back(
        fmt::format("a token is assumed to use {} experts; set experts_used if it does not",
                    model.experts_used));
  }
  if (model.experts_used > model.experts) {
    throw InputError("experts_used is {}, but the model has only {} experts", model.experts_used,
                     model.experts);
  }
}

LayerCost price_layer(const Block& block, int experts_used) {
  LayerCost layer;
  if (const std::int64_t experts = count_experts(block); experts > 0) {
    layer.active_fraction = std::min(1.0, 1.0 * experts_used / experts);
  }
  for (const auto& [name, tensor] : block.tensors) {
    if (layer.active_fraction > 0 && is_routed_expert(*tensor)) {
      layer.expert_bytes += tensor->bytes();
      layer.expert_flops += flops_of(*tensor) * layer.active_fraction;
    } else {
      layer.dense_bytes += tensor->bytes();
      layer.dense_flops += flops_of(*tensor);
    }
  }
  return layer;
}

std::int64_t outputs_of(const Block& layer, std::string_view stem) {
  const TensorInfo* matrix = layer.find(stem);
  return matrix != nullptr ? std::min(matrix->dim(1), max_dimension + 1) : 0;
}

// Values a token that attention, or a recurrence, takes in at once.
std::int64_t attention_width(const Block& layer, const Metadata& metadata) {
  std::int64_t projected = 0;
  for (const char* stem :
       {"attn_q", "attn_k", "attn_v", "attn_qkv", "attn_gate", "ssm_in", "ssm_f_b"})
    projected += outputs_of(layer, stem);

  // Latent attention gives each head a query as wide as the latent.
  const std::int64_t latent = outputs_of(layer, "attn_kv_a_mqa");
  if (latent == 0) return projected;
  constexpr std::int64_t usual_key_and_value = 256;  // for a manifest, which has no head counts
  const TensorInfo* by_head = layer.find("attn_k_b");
  const std::int64_t heads =
      by_head != nullptr ? std::min(by_head->dim(2), max_dimension)
                         : architecture_count(metadata, "attention.head_count")
                               .value_or(outputs_of(layer, "attn_kv_b") / usual_key_and_value);
  return std::max(projected, heads * latent);
}

void measure_layer(ModelCost& model, const Block& layer, const Metadata& metadata) {
  model.widest_activation = std::max(model.widest_activation, attention_width(layer, metadata));
  for (const auto& [name, tensor] : layer.tensors) {
    // Hyper-connections mix several copies of the hidden state, and all of them cross a cut.
    if (name.starts_with("hc_")) model.hop_width = std::max(model.hop_width, tensor->dim(0));
    const std::int64_t copies = is_routed_expert(*tensor) ? model.experts_used : 1;
    const std::int64_t outputs = std::min(tensor->dim(1), max_dimension + 1) * copies;
    model.widest_activation = std::max(model.widest_activation, outputs);
  }
  model.expert_width = std::max({model.expert_width, outputs_of(layer, "ffn_up_exps"),
                                 outputs_of(layer, "ffn_gate_up_exps") / 2});
  if (layer.find("indexer.attn_k") != nullptr)
    model.tokens_per_score = std::max<std::int64_t>(1, outputs_of(layer, "indexer_compressor_ape"));
  if (const TensorInfo* joint = layer.find("attn_kv_b"))
    model.expanded_bytes = std::max<Bytes>(model.expanded_bytes, joint->elements() * sizeof(float));
}

void measure_widths(ModelCost& model, const TensorIndex& index, const Blocks& blocks) {
  model.width = architecture_count(index.metadata, "embedding_length").value_or(0);
  if (model.width == 0) model.width = model_width(index.tensors);
  if (model.width == 0) model.width = blocks.layers.front().tensors.begin()->second->dim(0);
  model.hop_width = model.width;
  // The first stage looks up every layer's own embedding, and they travel with the hidden state.
  if (const TensorInfo* table = blocks.outside.find("per_layer_token_embd"))
    model.hop_width += std::min(table->dim(0), max_dimension);
  model.widest_activation = model.width;
  for (const Block& layer : blocks.layers) measure_layer(model, layer, index.metadata);
  const std::int64_t widest =
      std::max({model.hop_width, model.widest_activation, model.vocabulary});
  if (widest > max_dimension) {
    throw InputError("the model has a layer or vocabulary wider than the limit of {}",
                     max_dimension);
  }
}

CacheShape settle_cache(const std::optional<CacheShape>& known, std::size_t layer,
                        std::int64_t width, const Cluster& cluster) {
  const bool grows = !known || known->key_width > 0;
  if (cluster.cache_bytes_per_layer_token && grows) {
    return {.kind = CacheKind::full,
            .state_bytes = known ? known->state_bytes : 0,
            .rollback_bytes = known ? known->rollback_bytes : 0,
            .stated_token_bytes = *cluster.cache_bytes_per_layer_token,
            .borrowed_from = known ? known->borrowed_from : std::nullopt,
            .picked_by = known ? known->picked_by : std::nullopt};
  }
  if (known) return *known;
  if (cluster.on_unknown_cache == OnUnknownCache::ignore) return {};
  if (cluster.on_unknown_cache == OnUnknownCache::assume) return {CacheKind::full, width, width};
  throw InputError(
      "cannot tell the size of layer {}'s cache from the model's metadata or tensors. Under "
      "[placement.objective], set kv_bytes_per_layer_token, or on_unknown_kv = \"assume\" (keys "
      "and values at the model's full width) or \"ignore\" (no cache)",
      layer);
}

void price_parts(ModelCost& model, const Blocks& blocks, const Cuts& cuts) {
  const auto add = [&](const Block& block, const auto& part_for) {
    for (const auto& [name, tensor] : block.tensors) {
      const auto cut = cuts.find(tensor->name);
      if (cut == cuts.end()) continue;
      PartCost& part = part_for(name, cut->second.part);
      part = {cut->second.units, part.bytes + tensor->bytes(),
              part.column_bytes + (cut->second.axis == 0 ? tensor->bytes() : 0)};
    }
  };
  for (std::size_t i = 0; i < blocks.layers.size(); ++i) {
    add(blocks.layers[i], [&](std::string_view, Part part) -> PartCost& {
      return model.layers[i].parts.at(static_cast<std::size_t>(part));
    });
  }
  add(blocks.outside, [&](std::string_view name, Part) -> PartCost& {
    return name.starts_with("output") ? model.head_matrix : model.tables;
  });
  if (model.tied_bytes > 0 && model.tables.bytes > 0)
    model.head_matrix = {model.tables.units, model.tied_bytes};
}

double fraction_of(const Share& share, const PartCost& part) {
  return 1.0 * share.of(part.units).size() / part.units;
}

// Of bytes that divide as `part` does.
Bytes others_bytes(const Share& share, const PartCost& part, Bytes bytes) {
  return bytes / part.units * (part.units - share.of(part.units).size());
}

void keep_share(LayerCost& layer, const Share& share) {
  const Bytes whole_dense_bytes = layer.dense_bytes;
  for (const Part which : {Part::heads, Part::columns, Part::shared_columns}) {
    const PartCost& part = layer.part(which);
    layer.dense_bytes -= others_bytes(share, part, part.bytes);
    layer.skipped_bytes += others_bytes(share, part, part.column_bytes);
  }
  if (whole_dense_bytes > 0) layer.dense_flops *= 1.0 * layer.dense_bytes / whole_dense_bytes;
  const PartCost& experts = layer.part(Part::experts);
  layer.expert_share = fraction_of(share, experts);
  layer.expert_bytes -= others_bytes(share, experts, experts.bytes);
  layer.expert_flops *= layer.expert_share;
  for (auto* products : {&layer.kernels.dense, &layer.kernels.routed}) {
    for (LayerKernels::Product& product : *products)
      product.copies *= product.part ? fraction_of(share, layer.part(*product.part)) : 1;
  }
  const std::int64_t heads = layer.part(Part::heads).units;
  layer.head_share = fraction_of(share, layer.part(Part::heads));
  layer.cache = layer.cache.with_heads(share.of(heads).size(), heads);
}

}  // namespace

ModelCost share_of(ModelCost model, const Share& share) {
  for (LayerCost& layer : model.layers) keep_share(layer, share);
  model.members = share.members();
  model.vocabulary_share = fraction_of(share, model.head_matrix);
  model.embedding_bytes -= others_bytes(share, model.tables, model.tables.bytes);
  model.head_bytes -= others_bytes(share, model.head_matrix, model.head_matrix.bytes);
  model.tied_bytes -= others_bytes(share, model.head_matrix, model.tied_bytes);
  model.head_flops *= model.vocabulary_share;
  return model;
}

Bytes ModelCost::weight_bytes(LayerRange range) const {
  Bytes bytes = shared_bytes;
  for (int i = range.begin; i < range.end; ++i) {
    bytes += layers[i].dense_bytes + layers[i].expert_bytes;
  }
  if (range.begin == 0) bytes += embedding_bytes;
  if (range.end == layer_count()) bytes += head_bytes - (range.begin == 0 ? tied_bytes : 0);
  return bytes;
}

Bytes ModelCost::checkpoint_bytes() const {
  return weight_bytes({0, layer_count()}) + unused_bytes;
}

ModelCost price_model(const TensorIndex& stored, const Cluster& cluster,
                      std::optional<TensorType> rung) {
  const TensorIndex converted = rung ? requantised(stored, *rung) : TensorIndex{};
  const TensorIndex& index = rung ? converted : stored;
  const Blocks blocks = group_blocks(index);
  if (blocks.layers.empty()) {
    throw InputError(
        "the model has no layers: none of its {} tensors is named 'blk.N.*' or 'model.layers.N.*'",
        index.tensors.size());
  }
  ModelCost model{.requantised_to = rung};
  model.name = index.metadata.get_or<std::string>(
      "general.name", index.metadata.get_or<std::string>("general.architecture", ""));
  model.tensor_count = index.tensors.size();
  price_outside(model, blocks.outside);
  for (const Block& block : blocks.extra) {
    for (const auto& [name, tensor] : block.tensors) leave_unused(model, *tensor);
  }
  choose_experts(model, blocks, index.metadata, cluster);
  measure_widths(model, index, blocks);

  const auto caches = cache_shapes(index);
  for (std::size_t i = 0; i < blocks.layers.size(); ++i) {
    model.layers.push_back(price_layer(blocks.layers[i], model.experts_used));
    model.layers.back().cache = settle_cache(caches[i], i, model.width, cluster);
  }
  const Cuts cuts = cuts_of(stored, rung);
  price_parts(model, blocks, cuts);
  list_kernels(model, blocks, index.metadata, cuts);
  const auto unknown = std::ranges::count_if(caches, [](const auto& cache) { return !cache; });
  if (unknown > 0 && !cluster.cache_bytes_per_layer_token) {
    const bool ignored = cluster.on_unknown_cache == OnUnknownCache::ignore;
    model.notes.push_back(fmt::format("the cache of {} layers is unknown, and is {}", unknown,
                                      ignored ? "not counted" : "counted at the model's width"));
  }
  return model;
}

}  // namespace baton
