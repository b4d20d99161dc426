#include "planner/stage_model.hpp"

#include <algorithm>
#include <limits>

#include "planner/roofline.hpp"

namespace baton {
namespace {

bool uses_gpu(const Layout& layout) {
  return layout.gpu_end > layout.layers.begin || layout.head_on_gpu;
}

}  // namespace

StageModel::StageModel(const Host& host, const ModelCost& model, const Workload& workload)
    : host_(host),
      model_(model),
      workload_(workload),
      scratch_(scratch_for(model, workload)),
      totals_(1),
      head_on_cpu_(head_time(model, host.cpu, workload)) {
  if (host.gpu) head_on_gpu_ = head_time(model, *host.gpu, workload);
  if (host.gpu) copy_ = device_copy_time(model, workload);
  for (const LayerCost& layer : model.layers) {
    Totals next = totals_.back();
    next.dense += layer.dense_bytes;
    next.cache += layer.cache.bytes(workload);
    next.experts += layer.expert_bytes;
    next.dense_on_cpu += dense_time(model, layer, host.cpu, workload);
    next.experts_on_cpu += expert_time(model, layer, host.cpu, workload);
    next.paging += paging_time(layer, host.disk_bytes_per_second, workload);
    if (host.gpu) {
      next.dense_on_gpu += dense_time(model, layer, *host.gpu, workload);
      next.experts_on_gpu += expert_time(model, layer, *host.gpu, workload);
    }
    if (layer.expert_bytes > 0) next.expert_copies += copy_ + copy_;
    totals_.push_back(next);
  }
}

// A single stage reads a tied table in place, unless its head is on the GPU.
Bytes StageModel::second_table_bytes(const Layout& layout) const {
  const bool single = layout.layers.size() == model_.layer_count();
  return single && !layout.head_on_gpu ? 0 : model_.tied_bytes;
}

Footprint StageModel::footprint(const Layout& layout) const {
  const auto [begin, end] = layout.layers;
  const auto dense_and_cache = [&](int from, int to) {
    return sum(&Totals::dense, from, to) + sum(&Totals::cache, from, to);
  };
  Footprint bytes{.ram = dense_and_cache(layout.gpu_end, end) +
                         sum(&Totals::experts, layout.gpu_experts_end, layout.ram_experts_end),
                  .gpu = dense_and_cache(begin, layout.gpu_end) +
                         sum(&Totals::experts, begin, layout.gpu_experts_end),
                  .disk = sum(&Totals::experts, layout.ram_experts_end, end)};

  bytes.ram += model_.shared_bytes + scratch_.process + scratch_.activations;
  if (bytes.disk > 0) bytes.ram += scratch_.paging;
  if (begin == 0) bytes.ram += model_.embedding_bytes;
  if (end == model_.layer_count()) {
    const Bytes head = model_.head_bytes - model_.tied_bytes + second_table_bytes(layout);
    bytes.ram += scratch_.logits + (layout.head_on_gpu ? 0 : head);
    if (layout.head_on_gpu) bytes.gpu += scratch_.logits + head;
  }
  if (uses_gpu(layout)) {
    bytes.gpu += model_.shared_bytes + scratch_.gpu_runtime + scratch_.activations;
  }
  if (!host_.has_vram()) bytes.ram += bytes.gpu;
  return bytes;
}

bool StageModel::fits(const Layout& layout) const {
  const Footprint bytes = footprint(layout);
  return bytes.ram <= host_.ram_budget && bytes.gpu <= host_.gpu_budget &&
         bytes.disk <= host_.disk_budget;
}

Timing StageModel::time(const Layout& layout) const {
  const auto [begin, end] = layout.layers;
  Timing total = sum(&Totals::dense_on_gpu, begin, layout.gpu_end) +
                 sum(&Totals::dense_on_cpu, layout.gpu_end, end) +
                 sum(&Totals::experts_on_gpu, begin, layout.gpu_experts_end) +
                 sum(&Totals::experts_on_cpu, layout.gpu_experts_end, end) +
                 sum(&Totals::expert_copies, layout.gpu_experts_end, layout.gpu_end) +
                 sum(&Totals::paging, layout.ram_experts_end, end);
  if (end == model_.layer_count()) total += layout.head_on_gpu ? head_on_gpu_ : head_on_cpu_;
  if (uses_gpu(layout)) total += copy_ + copy_;
  return total;
}

// The furthest cut up to `end` such that the experts from `begin` take no more than `room`.
int StageModel::experts_that_fit(int begin, int end, Bytes room) const {
  const auto beyond = std::partition_point(
      totals_.begin() + begin, totals_.begin() + end + 1,
      [&](const Totals& before) { return before.experts - totals_[begin].experts <= room; });
  return static_cast<int>(beyond - totals_.begin()) - 1;
}

// Visits each way to fill the GPU: any dense layers that fit, the head or not, and then as many of
// those layers' experts as there is room for. The other experts are left in RAM.
void StageModel::for_each_gpu_split(LayerRange layers,
                                    const std::function<void(Layout)>& visit) const {
  const auto [begin, end] = layers;
  const bool has_head = end == model_.layer_count();
  if (host_.gpu_only) return visit({layers, end, end, end, has_head});
  if (!host_.gpu) return visit({layers, begin, begin, end, false});

  for (const bool head_on_gpu : {false, true}) {
    if (head_on_gpu && !has_head) break;
    for (int gpu_end = begin; gpu_end <= end; ++gpu_end) {
      Layout layout{layers, gpu_end, begin, end, head_on_gpu};
      const Bytes taken = footprint(layout).gpu;
      if (taken > host_.gpu_budget) break;
      layout.gpu_experts_end = experts_that_fit(begin, gpu_end, host_.gpu_budget - taken);
      visit(layout);
    }
  }
}

// Moves the fewest experts to disk that bring RAM within its budget, or else all of them.
Layout StageModel::paging_least(Layout layout) const {
  if (host_.gpu_only || footprint(layout).ram <= host_.ram_budget) return layout;

  // With unified memory, the GPU's experts compete for the same RAM.
  const int first = host_.has_vram() ? layout.gpu_experts_end : layout.layers.begin;
  const int end = layout.layers.end;
  const Bytes fixed = footprint(layout).ram - sum(&Totals::experts, first, end) + scratch_.paging;
  layout.ram_experts_end =
      fixed > host_.ram_budget ? first : experts_that_fit(first, end, host_.ram_budget - fixed);
  layout.gpu_experts_end = std::min(layout.gpu_experts_end, layout.ram_experts_end);
  return layout;
}

std::optional<Layout> StageModel::best_layout(LayerRange layers) const {
  std::optional<Layout> best;
  double best_seconds = std::numeric_limits<double>::infinity();
  for_each_gpu_split(layers, [&](Layout split) {
    const Layout layout = paging_least(split);
    const double seconds = time(layout).request(workload_);
    if (seconds < best_seconds && fits(layout)) {
      best = layout;
      best_seconds = seconds;
    }
  });
  return best;
}

// RAM and the GPU's own memory together.
Demand StageModel::memory(const Footprint& bytes) const {
  if (!host_.has_vram()) return {bytes.ram, host_.ram_budget};
  return {bytes.ram + bytes.gpu, host_.ram_budget + host_.gpu_budget};
}

double StageModel::fill(const Layout& layout) const {
  const Footprint bytes = footprint(layout);
  if (host_.gpu_only) {
    return std::max(1.0 * bytes.ram / host_.ram_budget, 1.0 * bytes.gpu / host_.gpu_budget);
  }
  const Demand held = memory(bytes);
  return 1.0 * (held.needed + bytes.disk) / held.available;
}

Demand StageModel::least_demand(LayerRange layers) const {
  Demand least{std::numeric_limits<Bytes>::max(), 0};
  const auto consider = [&](const Layout& layout) {
    const Footprint bytes = footprint(layout);
    const Demand on_gpu{bytes.gpu, host_.gpu_budget};
    const Bytes vram = host_.has_vram() ? bytes.gpu : 0;
    const Demand in_all{bytes.ram + vram, host_.ram_budget + vram};
    const Demand demand = on_gpu.shortfall() > in_all.shortfall() ? on_gpu : in_all;
    if (demand.shortfall() < least.shortfall()) least = demand;
  };
  for_each_gpu_split(layers, [&](Layout layout) {
    consider(layout);
    if (host_.gpu_only) return;
    const int first = host_.has_vram() ? layout.gpu_experts_end : layers.begin;
    const auto pageable = std::partition_point(
        totals_.begin() + first, totals_.begin() + layers.end, [&](const Totals& before) {
          return totals_[layers.end].experts - before.experts > host_.disk_budget;
        });
    layout.ram_experts_end = static_cast<int>(pageable - totals_.begin());
    layout.gpu_experts_end = std::min(layout.gpu_experts_end, layout.ram_experts_end);
    consider(layout);
  });
  return least;
}

Stage StageModel::describe(const Layout& layout) const {
  const auto [begin, end] = layout.layers;
  const Footprint bytes = footprint(layout);
  const Timing timing = time(layout);
  const auto with_experts = [&](int from, int to) {
    while (from < to && model_.layers[from].expert_bytes == 0) ++from;
    return from < to ? LayerRange{from, to} : LayerRange{};
  };
  Stage stage{.layers = layout.layers,
              .experts_on_gpu = with_experts(begin, layout.gpu_experts_end),
              .experts_in_ram = with_experts(layout.gpu_experts_end, layout.ram_experts_end),
              .experts_on_disk = with_experts(layout.ram_experts_end, end),
              .weight_bytes = model_.weight_bytes(layout.layers),
              .paged_bytes = bytes.disk,
              .cache_bytes = sum(&Totals::cache, begin, end),
              .resident_bytes = memory(bytes).needed,
              .budget_bytes = memory(bytes).available,
              .vram_bytes = host_.has_vram() ? bytes.gpu : 0,
              .vram_budget_bytes = host_.has_vram() ? host_.gpu_budget : 0,
              .seconds = timing.decode,
              .prefill_seconds = timing.prefill};
  if (layout.layers.size() == model_.layer_count())
    stage.weight_bytes += second_table_bytes(layout);
  if (layout.gpu_end > begin) stage.devices.push_back({host_.gpu->name, {begin, layout.gpu_end}});
  if (layout.gpu_end < end) stage.devices.push_back({host_.cpu.name, {layout.gpu_end, end}});
  if (end == model_.layer_count()) {
    stage.head_device = layout.head_on_gpu ? host_.gpu->name : host_.cpu.name;
  }
  return stage;
}

}  // namespace baton
