#include "planner/roofline.hpp"

#include <algorithm>
#include <cmath>
#include <span>

namespace baton {
namespace {

// Typical figures, not measured ones.
constexpr double layer_overhead_seconds = 20e-6;  // launching and joining a layer's operations
constexpr double burst_delay_seconds = 300e-6;  // until a read begins, and a thread wakes after it
constexpr double copy_delay_seconds = 20e-6;
constexpr double copy_bytes_per_second = 10e9;  // PCIe 3, 16 lanes

double bound(const DeviceCaps& device, double bytes, double flops) {
  return std::max(bytes / device.memory_bytes_per_second, flops / (device.gflops * 1e9));
}

double flops_of(const Kernel& matrix) { return 2.0 * matrix.width * matrix.rows; }

double bytes_of(const Kernel& matrix) {
  return 1.0 * matrix.width / matrix.type.block_elements() * matrix.type.block_bytes() *
         matrix.rows;
}

// `share` of the products, each with `tokens` tokens. `bytes` and `flops` are for all of them and
// one token, and price whatever was not measured.
double products_seconds(std::span<const LayerKernels::Product> products, double bytes, double flops,
                        const DeviceCaps& device, double tokens, double share = 1) {
  double seconds = 0;
  for (const auto& [matrix, copies, part] :
       device.kernel_times.empty() ? products.first(0) : products) {
    const auto each = kernel_seconds(device.kernel_times, matrix, tokens);
    if (!each) continue;
    seconds += *each * copies;
    bytes -= bytes_of(matrix) * copies;
    flops -= flops_of(matrix) * copies;
  }
  return share * (seconds + std::max(0.0, bound(device, bytes, tokens * flops)));
}

// The share of a layer's experts that any of a step's tokens picks; routing is taken to be uniform.
double touched_share(const LayerCost& layer, double tokens) {
  return 1 - std::pow(1 - layer.active_fraction, tokens);
}

// A group waits for whichever member has the most of a step's experts. This is that member's
// expected count over its mean, fitted to the maximum of a multinomial.
double unevenness(const ModelCost& model, const LayerCost& layer, double tokens) {
  if (layer.expert_share == 1) return 1;
  const double deviations = 0.8 + 0.45 * std::log2(model.members / 2.0);
  const double mean = model.experts_used * tokens * layer.expert_share;
  return 1 + deviations * std::sqrt((1 - layer.expert_share) / mean);
}

// Of one sequence's `tokens` tokens, which each look back over `position` others.
double attention_seconds(const ModelCost& model, const LayerCost& layer, const DeviceCaps& device,
                         const Workload& workload, double tokens, double position) {
  const CacheShape& cache = layer.cache;
  const Bytes token_bytes = cache.token_bytes(workload.cache_type);
  const double seen =
      token_bytes == 0 ? 0 : std::min<double>(position, cache.tokens_kept(workload));
  if (const auto kernel = layer.kernels.attention(workload); kernel && cache.state_bytes == 0) {
    if (const auto each = kernel_seconds(device.kernel_times, *kernel, tokens))
      return *each * seen * layer.head_share;
  }
  // A multiply and an add for each query value against keys, and again against values. A state is
  // read and written, with about as many operations as it has bytes.
  const double pools = cache.pools(static_cast<std::int64_t>(position));
  return bound(
      device,
      seen * token_bytes + pools * cache.pool_bytes(workload.cache_type) + 2.0 * cache.state_bytes,
      tokens * (4 * (seen + pools) * model.width * layer.head_share + cache.state_bytes));
}

double prompt_step_tokens(const Workload& workload) {
  return 1.0 * workload.prompt_tokens / workload.prompt_steps();
}

// Past its attention, the last layer works only on the token that needs logits.
bool is_last(const ModelCost& model, const LayerCost& layer) {
  return &layer == &model.layers.back();
}

}  // namespace

Timing dense_time(const ModelCost& model, const LayerCost& layer, const DeviceCaps& device,
                  const Workload& workload) {
  const auto weights = [&](double tokens) {
    const auto glue = kernel_seconds(device.kernel_times, layer.kernels.glue(model.width), tokens);
    return glue.value_or(layer_overhead_seconds) +
           products_seconds(layer.kernels.dense, layer.dense_bytes, layer.dense_flops, device,
                            tokens);
  };
  const auto attention = [&](double tokens, double position) {
    return attention_seconds(model, layer, device, workload, tokens, position);
  };
  const double prompt = workload.prompt_tokens;
  const double chunk = prompt_step_tokens(workload);
  const double decode = weights(workload.decode_batch) +
                        workload.decode_batch * attention(1, prompt + workload.reply_tokens / 2.0);
  if (!is_last(model, layer)) {
    return Timing::rounded(
        decode, workload.prompt_steps() * (weights(chunk) + attention(chunk, prompt / 2)));
  }
  // Every step makes its keys and values, and only the last has queries too.
  const auto share = [&](double outputs) {
    return std::min(1.0, 2.0 * model.width * outputs / std::max(layer.dense_flops, 1.0));
  };
  const double cached = layer.cache.key_width + layer.cache.value_width;
  return Timing::rounded(decode,
                         weights(chunk) * share(workload.prompt_steps() * cached + model.width) +
                             attention(chunk, prompt - chunk / 2) + weights(1));
}

Timing expert_time(const ModelCost& model, const LayerCost& layer, const DeviceCaps& device,
                   const Workload& workload) {
  if (layer.expert_bytes == 0) return {};
  const auto step = [&](double tokens) {
    const double touched = touched_share(layer, tokens);
    return products_seconds(layer.kernels.routed, layer.expert_bytes,
                            layer.expert_flops / layer.active_fraction, device,
                            tokens * layer.active_fraction / touched, touched) *
           unevenness(model, layer, tokens);
  };
  return Timing::rounded(step(workload.decode_batch),
                         is_last(model, layer)
                             ? step(1)
                             : workload.prompt_steps() * step(prompt_step_tokens(workload)));
}

Timing paging_time(const LayerCost& layer, double disk_bytes_per_second, const Workload& workload) {
  const double all = layer.expert_bytes / disk_bytes_per_second;
  return Timing::rounded(
      all * touched_share(layer, workload.decode_batch),
      all * touched_share(layer, prompt_step_tokens(workload)) * workload.prompt_steps());
}

double miss_delay_seconds(const ModelCost& model, double share_on_disk, const Workload& workload) {
  return burst_delay_seconds *
         (1 - std::pow(1 - share_on_disk, model.experts_used * workload.decode_batch));
}

Timing device_copy_time(const ModelCost& model, const Workload& workload) {
  const double per_token = model.hop_width * sizeof(float) / copy_bytes_per_second;
  return Timing::rounded(
      copy_delay_seconds + per_token * workload.decode_batch,
      copy_delay_seconds * workload.prompt_steps() + per_token * workload.prompt_tokens);
}

Timing head_time(const ModelCost& model, const DeviceCaps& device, const Workload& workload) {
  std::vector<LayerKernels::Product> head;
  if (model.head_kernel) head.push_back({*model.head_kernel, model.vocabulary_share});
  const auto step = [&](double tokens) {
    return products_seconds(head, model.head_bytes, model.head_flops, device, tokens);
  };
  return Timing::rounded(step(workload.decode_batch), step(1));
}

}  // namespace baton
