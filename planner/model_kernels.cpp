#include "planner/model_kernels.hpp"

#include <algorithm>
#include <set>

#include "planner/model_cost.hpp"

namespace baton {
namespace {

constexpr std::size_t most_shapes = 12;
constexpr std::size_t most_layer_kinds = 2;

// Norms, convolution taps and the like are left to the glue.
bool is_matrix(const TensorInfo& tensor) {
  return tensor.name.ends_with(".weight") && tensor.dim(0) >= 32 && tensor.dim(1) >= 8 &&
         tensor.dim(0) % tensor.type.block_elements() == 0;
}

Kernel product_of(const TensorInfo& tensor, Kernel::Op op = Kernel::Op::matrix) {
  return {op, tensor.type, tensor.dim(0), tensor.dim(1)};
}

void find_heads(LayerKernels& kernels, const CacheShape& cache, std::int64_t width,
                const Metadata& metadata, int layer) {
  if (cache.key_width == 0 || cache.value_width == 0) return;
  const auto heads = architecture_count(metadata, "attention.head_count", layer);
  const auto kv_heads = architecture_count(metadata, "attention.head_count_kv", layer);
  const std::int64_t cached = kv_heads.value_or(heads.value_or(cache.key_width / usual_head_width));
  const std::int64_t asking = heads.value_or(width / usual_head_width);
  if (cached == 0 || asking % cached != 0) return;
  kernels.heads = asking;
  kernels.kv_heads = cached;
  kernels.head_width = cache.key_width / cached;
}

// The `count` keys with the greatest weights.
std::vector<Kernel> heaviest(const std::map<Kernel, double>& weights, std::size_t count) {
  std::multimap<double, Kernel, std::greater<>> by_weight;
  for (const auto& [kernel, weight] : weights) by_weight.emplace(weight, kernel);
  std::vector<Kernel> kernels;
  for (const auto& [weight, kernel] : by_weight) {
    if (kernels.size() < count) kernels.push_back(kernel);
  }
  return kernels;
}

}  // namespace

std::optional<Kernel> LayerKernels::attention(const Workload& workload) const {
  if (heads == 0 || head_width % workload.cache_type.block_elements() != 0) return std::nullopt;
  return Kernel{Kernel::Op::attention, workload.cache_type, head_width, heads, kv_heads};
}

Kernel LayerKernels::glue(std::int64_t width) const {
  return {Kernel::Op::glue, {}, width, std::max(inner_width, width)};
}

void list_kernels(ModelCost& model, const Blocks& blocks, const Metadata& metadata,
                  const Cuts& cuts) {
  for (int number = 0; number < model.layer_count(); ++number) {
    LayerCost& layer = model.layers[number];
    for (const auto& [name, tensor] : blocks.layers[number].tensors) {
      if (!is_matrix(*tensor)) continue;
      const bool routed = layer.expert_bytes > 0 && is_of_routed_experts(name);
      LayerKernels::Product product{product_of(*tensor), 1.0 * tensor->dim(2) * tensor->dim(3)};
      if (routed && model.experts_used > 0) {  // a token's experts are shared out as one matrix is
        product.matrix.rows *= model.experts_used;
        product.copies /= model.experts_used;
      }
      if (const auto cut = cuts.find(tensor->name); cut != cuts.end())
        product.part = cut->second.part;
      (routed ? layer.kernels.routed : layer.kernels.dense).push_back(product);
      if (name.starts_with("ffn_down")) {
        layer.kernels.inner_width += tensor->dim(0) * (routed ? model.experts_used : 1);
      }
    }
    find_heads(layer.kernels, layer.cache, model.width, metadata, number);
  }
  const TensorInfo* output = blocks.outside.find("output");
  const TensorInfo* head = output != nullptr ? output : blocks.outside.find("token_embd");
  if (head != nullptr && is_matrix(*head)) {
    model.head_kernel = product_of(*head, head == output ? Kernel::Op::matrix : Kernel::Op::table);
  }
}

std::vector<Kernel> kernels_to_measure(const ModelCost& model, const Workload& workload) {
  std::map<Kernel, double> products;
  std::map<Kernel, double> attentions;
  std::map<Kernel, double> glues;
  for (const LayerCost& layer : model.layers) {
    const auto weigh = [&](const std::vector<LayerKernels::Product>& list, double used) {
      for (const auto& [matrix, copies, part] : list) {
        products[matrix] += used * copies * matrix.width * matrix.rows;
      }
    };
    weigh(layer.kernels.dense, 1);
    weigh(layer.kernels.routed, layer.active_fraction);
    if (const auto attention = layer.kernels.attention(workload)) ++attentions[*attention];
    ++glues[layer.kernels.glue(model.width)];
  }

  std::set<int> decode_batches{1};
  for (const int batch : {2, 4, 8, 32}) {
    if (batch / 2 < workload.streams && workload.streams > 1) decode_batches.insert(batch);
  }
  std::set<Kernel> kernels;
  const auto add = [&](const std::vector<Kernel>& shapes, const std::set<int>& batches) {
    for (const Kernel& shape : shapes) {
      for (const int tokens : batches) kernels.insert(shape.with_tokens(tokens));
    }
  };
  if (model.head_kernel) add({*model.head_kernel}, decode_batches);
  const int chunk = workload.prompt_chunk(workload.prompt_tokens);
  decode_batches.insert(chunk);
  add(heaviest(products, most_shapes), decode_batches);
  add(heaviest(attentions, most_layer_kinds), {1, chunk});
  add(heaviest(glues, most_layer_kinds), {1, chunk});
  return {kernels.begin(), kernels.end()};
}

}  // namespace baton
