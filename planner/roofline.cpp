#include "planner/roofline.hpp"

#include <algorithm>
#include <cmath>

namespace baton {
namespace {

// Typical figures, not measured ones.
constexpr double layer_overhead_seconds = 20e-6;  // launching and joining a layer's operations
constexpr double copy_delay_seconds = 20e-6;
constexpr double copy_bytes_per_second = 10e9;  // PCIe 3, 16 lanes

double bound(const DeviceCaps& device, double bytes, double flops) {
  return std::max(bytes / device.memory_bytes_per_second, flops / (device.gflops * 1e9));
}

double prompt_steps(const Workload& workload) {
  return std::ceil(1.0 * workload.prompt_tokens / workload.micro_batch);
}

// Each step reads the experts that any of its tokens picks; routing is taken to be uniform.
double prompt_expert_bytes(const LayerCost& layer, const Workload& workload) {
  const double steps = prompt_steps(workload);
  const double untouched = std::pow(1 - layer.active_fraction, workload.prompt_tokens / steps);
  return steps * (1 - untouched) * layer.expert_bytes;
}

// One step of `tokens` tokens that each look back over `position` others.
double attention_seconds(const ModelCost& model, const CacheShape& cache, const DeviceCaps& device,
                         const Workload& workload, double tokens, double position) {
  const Bytes token_bytes = cache.token_bytes(workload.cache_type);
  const double seen =
      token_bytes == 0 ? 0 : std::min<double>(position, cache.tokens_kept(workload));
  // A multiply and an add for each query value against keys, and again against values. A state is
  // read and written, with about as many operations as it has bytes.
  return bound(device, seen * token_bytes + 2.0 * cache.state_bytes,
               tokens * (4 * seen * model.width + cache.state_bytes));
}

}  // namespace

Timing dense_time(const ModelCost& model, const LayerCost& layer, const DeviceCaps& device,
                  const Workload& workload) {
  const auto step = [&](double tokens, double position) {
    return layer_overhead_seconds + bound(device, layer.dense_bytes, tokens * layer.dense_flops) +
           attention_seconds(model, layer.cache, device, workload, tokens, position);
  };
  const double prompt = workload.prompt_tokens;
  const double steps = prompt_steps(workload);
  return Timing::rounded(step(1, prompt + workload.reply_tokens / 2.0),
                         steps * step(prompt / steps, prompt / 2));
}

Timing expert_time(const LayerCost& layer, const DeviceCaps& device, const Workload& workload) {
  return Timing::rounded(
      bound(device, layer.expert_bytes * layer.active_fraction, layer.expert_flops),
      bound(device, prompt_expert_bytes(layer, workload),
            workload.prompt_tokens * layer.expert_flops));
}

Timing paging_time(const LayerCost& layer, double disk_bytes_per_second, const Workload& workload) {
  return Timing::rounded(layer.expert_bytes * layer.active_fraction / disk_bytes_per_second,
                         prompt_expert_bytes(layer, workload) / disk_bytes_per_second);
}

Timing device_copy_time(const ModelCost& model, const Workload& workload) {
  const double per_token = model.hop_width * sizeof(float) / copy_bytes_per_second;
  return Timing::rounded(
      copy_delay_seconds + per_token,
      copy_delay_seconds * prompt_steps(workload) + per_token * workload.prompt_tokens);
}

Timing head_time(const ModelCost& model, const DeviceCaps& device) {
  const double once = bound(device, model.head_bytes, model.head_flops);
  return Timing::rounded(once, once);
}

}  // namespace baton
