#include "planner/stage_model.hpp"

#include <algorithm>
#include <limits>

#include "planner/roofline.hpp"

namespace baton {
namespace {

// The furthest cut from `begin` to `end` that `reaches` accepts. It accepts `begin`, and nothing
// after a cut that it refuses.
template <typename Reaches>
int furthest(int begin, int end, Reaches reaches) {
  if (reaches(end)) return end;
  for (int span = end - begin; span > 1; span -= span / 2) {
    begin += reaches(begin + span / 2) ? span / 2 : 0;
  }
  return begin;
}

}  // namespace

StageModel::StageModel(const Host& host, const ModelCost& model, const Workload& workload)
    : host_(host),
      model_(model),
      workload_(workload),
      scratch_(scratch_for(model, workload, host.threads)),
      disk_budget_(host.gpu_only || model.requantised_to ? 0 : host.disk_budget),
      copy_(device_copy_time(model, workload)),
      cpu_(times_on(host.cpu)) {
  for (const Host::Gpu& gpu : host.gpus) gpus_.push_back(times_on(gpu.caps));
  for (const LayerCost& layer : model.layers) {
    const Bytes cache = layer.cache.bytes(workload);
    held_.add(layer.dense_bytes + cache);
    cache_.add(cache);
    experts_.add(layer.expert_bytes);
    skipped_.add(layer.skipped_bytes);
    paging_.add(paging_time(layer, host.disk_bytes_per_second, workload));
    expert_copies_.add(layer.expert_bytes > 0 ? copy_ + copy_ : Timing{});
    if (const auto owner = layer.cache.borrowed_from) {
      loans_[*owner].bytes = model.layers[*owner].cache.bytes(workload);
    }
  }
  for (auto& [owner, loan] : loans_) {
    for (const LayerCost& layer : model.layers) {
      loan.borrowers.add(layer.cache.borrowed_from == owner ? 1 : 0);
    }
  }
}

StageModel::DeviceTimes StageModel::times_on(const DeviceCaps& device) const {
  DeviceTimes times{.head = head_time(model_, device, workload_)};
  for (const LayerCost& layer : model_.layers) {
    times.dense.add(dense_time(model_, layer, device, workload_));
    times.experts.add(expert_time(model_, layer, device, workload_));
  }
  return times;
}

// The caches that these layers borrow from earlier ones, which are on another of the host's
// devices.
Bytes StageModel::copied_caches(int begin, int end) const {
  Bytes bytes = 0;
  for (const auto& [owner, loan] : loans_) {
    if (owner < begin && loan.borrowers(begin, end) > 0) bytes += loan.bytes;
  }
  return bytes;
}

// A single stage reads a tied table in place, unless its head is on a GPU.
Bytes StageModel::second_table_bytes(const Layout& layout) const {
  const bool single = layout.layers.size() == model_.layer_count();
  return single && layout.head == Layout::cpu ? 0 : model_.tied_bytes;
}

Bytes StageModel::head_bytes(const Layout& layout) const {
  return model_.head_bytes - model_.tied_bytes + second_table_bytes(layout);
}

// What a GPU that is used holds besides its layers.
Bytes StageModel::gpu_overhead(const Layout& layout, int gpu) const {
  return model_.shared_bytes + scratch_.gpu_runtime + scratch_.activations +
         (layout.head == gpu ? head_bytes(layout) + scratch_.logits : 0);
}

Bytes StageModel::gpu_bytes(const Layout& layout, int gpu) const {
  if (!layout.uses(gpu)) return 0;
  const auto [begin, end] = layout.on_gpu(gpu);
  return gpu_overhead(layout, gpu) + held_(begin, end) + copied_caches(begin, end) +
         experts_(begin, std::clamp(layout.gpu_experts_end, begin, end));
}

// With the GPU's, if that has unified memory.
Bytes StageModel::ram_bytes(const Layout& layout) const {
  const auto [begin, end] = layout.layers;
  Bytes bytes = model_.shared_bytes + scratch_.process + scratch_.activations +
                held_(layout.cpu_begin(), end) + copied_caches(layout.cpu_begin(), end) +
                experts_(layout.gpu_experts_end, end);
  if (layout.paged > 0) bytes = bytes + scratch_.paging - layout.paged;
  if (begin == 0) bytes += model_.embedding_bytes;
  if (has_head(layout.layers)) {
    bytes += scratch_.logits + (layout.head == Layout::cpu ? head_bytes(layout) : 0);
  }
  return host_.has_unified_gpu() ? bytes + gpu_bytes(layout, 0) : bytes;
}

// All the GPUs together.
Demand StageModel::gpu_memory(const Layout& layout) const {
  Demand all;
  for (int gpu = 0; gpu < gpu_count(); ++gpu) {
    all.needed += gpu_bytes(layout, gpu);
    all.available += host_.gpus[gpu].budget;
  }
  return all;
}

// RAM and the GPUs' own memory together.
Demand StageModel::memory(const Layout& layout) const {
  const Demand vram = host_.has_unified_gpu() ? Demand{} : gpu_memory(layout);
  return {ram_bytes(layout) + vram.needed, host_.ram_budget + vram.available};
}

// Of the weights that the host would be sent.
Demand StageModel::storage(LayerRange layers) const {
  if (!host_.is_sent_weights) return {};
  const auto [begin, end] = layers;
  Bytes bytes = model_.shared_bytes + held_(begin, end) - cache_(begin, end) +
                experts_(begin, end) + skipped_(begin, end);
  if (begin == 0) bytes += model_.embedding_bytes;
  if (has_head(layers)) bytes += model_.head_bytes - (begin == 0 ? model_.tied_bytes : 0);
  return {bytes, host_.disk_budget};
}

Bytes StageModel::most_paged(const Layout& layout) const {
  return std::min(disk_budget_, experts_(layout.gpu_experts_end, layout.layers.end));
}

// What would bring a layout that pages nothing within its RAM. It may be above most_paged().
Bytes StageModel::least_paged(const Layout& layout) const {
  const Bytes ram = ram_bytes(layout);
  return ram <= host_.ram_budget ? 0 : ram + scratch_.paging - host_.ram_budget;
}

// The last cut after which the experts are at least as many as must be on disk.
int StageModel::first_paged(const Layout& layout) const {
  const int end = layout.layers.end;
  return furthest(layout.layers.begin, end,
                  [&](int cut) { return experts_(cut, end) >= layout.paged; });
}

bool StageModel::fits(const Layout& layout) const {
  for (int gpu = 0; gpu < gpu_count(); ++gpu) {
    if (gpu_bytes(layout, gpu) > host_.gpus[gpu].budget) return false;
  }
  return layout.paged <= most_paged(layout) && ram_bytes(layout) <= host_.ram_budget &&
         storage(layout.layers).shortfall() == 0;
}

Timing StageModel::time(const Layout& layout) const {
  const int end = layout.layers.end;
  Timing total = cpu_.dense(layout.cpu_begin(), end) + cpu_.experts(layout.gpu_experts_end, end) +
                 expert_copies_(layout.gpu_experts_end, layout.cpu_begin());
  for (int gpu = 0; gpu < gpu_count(); ++gpu) {
    if (!layout.uses(gpu)) continue;
    const auto [from, to] = layout.on_gpu(gpu);
    total += copy_ + copy_ + gpus_[gpu].dense(from, to) +
             gpus_[gpu].experts(from, std::clamp(layout.gpu_experts_end, from, to));
  }
  if (has_head(layout.layers)) {
    total += layout.head == Layout::cpu ? cpu_.head : gpus_[layout.head].head;
  }
  if (layout.paged == 0) return total;

  // Routing is taken to be uniform, so each byte that is on disk is read as often as any.
  const double share = 1.0 * layout.paged / experts_(layout.layers.begin, end);
  const Timing whole = paging_(layout.layers.begin, end);
  // A prompt's experts are computed while others are read. A token's are too few for that, and
  // transposing one that has just been read costs about as much again as computing it.
  const Timing computed = cpu_.experts(layout.layers.begin, end);
  const double waits = layout.layers.size() * miss_delay_seconds(model_, share, workload_);
  return total + Timing::rounded(share * (whole.decode + computed.decode) + waits,
                                 share * std::max(0.0, whole.prefill - computed.prefill));
}

// Gives each GPU in turn as many layers as it holds, those before `experts_end` with their experts.
void StageModel::pack(Layout& layout, int experts_end) const {
  const auto before = [&](int cut) {
    return held_.before[cut] + experts_.before[std::min(cut, experts_end)];
  };
  int cut = layout.layers.begin;
  for (int gpu = 0; gpu < layout.gpus; ++gpu) {
    const Bytes overhead = gpu_overhead(layout, gpu);
    if (overhead <= host_.gpus[gpu].budget) {
      const Bytes limit = before(cut) + (host_.gpus[gpu].budget - overhead);
      cut = furthest(cut, layout.layers.end,
                     [&](int next) { return before(next) + copied_caches(cut, next) <= limit; });
    }
    layout.gpu_ends[gpu] = cut;
  }
  layout.gpu_experts_end = std::min(cut, experts_end);
}

// Visits the ways to fill the layout's GPUs: with whole layers, and then giving up the last ones'
// experts for as long as that makes room for more dense weights. Returns whether they hold it all.
template <typename Visit>
bool StageModel::fill_gpus(Layout& layout, Visit& visit) const {
  const auto [begin, end] = layout.layers;
  pack(layout, end);
  int reached = layout.cpu_begin();
  int experts_end = reached;
  const bool holds_all = reached == end;
  if (host_.gpu_only) layout.gpu_ends[layout.gpus - 1] = layout.gpu_experts_end = end;
  visit(layout);
  if (host_.gpu_only || experts_(begin, end) == 0) return holds_all;

  if (host_.has_unified_gpu()) {
    // What has to page cannot be on the GPU, and moving it there frees no RAM.
    Layout paging = layout;
    paging.gpu_ends[0] = std::max(reached, begin + 1);
    paging.paged = least_paged(paging);
    if (const int first = first_paged(paging); first < experts_end) {
      experts_end = first;
      reached = begin;
    }
  }
  for (; reached < end && experts_end >= begin; --experts_end) {
    pack(layout, experts_end);
    if (layout.cpu_begin() > reached) visit(layout);
    reached = layout.cpu_begin();
  }
  return holds_all;
}

// The layouts page nothing. Each fits its GPUs, unless the host may not use its CPU.
template <typename Visit>
void StageModel::for_each_filling(LayerRange layers, Visit visit) const {
  Layout layout{.layers = layers, .gpu_experts_end = layers.begin};
  if (!host_.gpu_only) visit(layout);
  const int heads = has_head(layers) ? gpu_count() : 0;
  for (layout.head = host_.gpu_only && heads > 0 ? 0 : Layout::cpu; layout.head < heads;
       ++layout.head) {
    if (layout.head != Layout::cpu && !host_.gpu_only &&
        gpu_overhead(layout, layout.head) > host_.gpus[layout.head].budget) {
      continue;
    }
    for (layout.gpus = 1; layout.gpus <= gpu_count(); ++layout.gpus) {
      if (fill_gpus(layout, visit)) break;
    }
  }
}

std::optional<Layout> StageModel::best_layout(LayerRange layers) const {
  if (storage(layers).shortfall() > 0) return std::nullopt;
  std::optional<Layout> best;
  double best_seconds = std::numeric_limits<double>::infinity();
  for_each_filling(layers, [&](Layout layout) {
    layout.paged = least_paged(layout);
    if (layout.paged > most_paged(layout) || (host_.gpu_only && !fits(layout))) return;
    if (const double seconds = time(layout).request(workload_); seconds < best_seconds) {
      best = layout;
      best_seconds = seconds;
    }
  });
  return best;
}

double StageModel::fill(const Layout& layout) const {
  if (host_.gpu_only) {
    const Demand on_gpus = gpu_memory(layout);
    return std::max(1.0 * ram_bytes(layout) / host_.ram_budget,
                    1.0 * on_gpus.needed / on_gpus.available);
  }
  const Demand held = memory(layout);
  return 1.0 * (held.needed + layout.paged) / held.available;
}

Demand StageModel::least_demand(LayerRange layers) const {
  Demand least{std::numeric_limits<Bytes>::max(), 0};
  for_each_filling(layers, [&](Layout layout) {
    if (most_paged(layout) > scratch_.paging) layout.paged = most_paged(layout);
    Demand on_gpus;
    for (int gpu = 0; gpu < gpu_count(); ++gpu) {
      const Bytes bytes = gpu_bytes(layout, gpu);
      on_gpus.needed += bytes;
      on_gpus.available += std::min(bytes, host_.gpus[gpu].budget);
    }
    const Bytes vram = host_.has_unified_gpu() ? 0 : on_gpus.needed;
    const Demand in_all{ram_bytes(layout) + vram, host_.ram_budget + vram};
    const Demand demand = on_gpus.shortfall() > in_all.shortfall() ? on_gpus : in_all;
    if (demand.shortfall() < least.shortfall()) least = demand;
  });
  return storage(layers).shortfall() > least.shortfall() ? storage(layers) : least;
}

Stage StageModel::describe(const Layout& layout) const {
  const auto [begin, end] = layout.layers;
  const Timing timing = time(layout);
  const Demand vram = host_.has_unified_gpu() ? Demand{} : gpu_memory(layout);
  const auto with_experts = [&](int from, int to) {
    while (from < to && model_.layers[from].expert_bytes == 0) ++from;
    return from < to ? LayerRange{from, to} : LayerRange{};
  };
  Stage stage{.layers = layout.layers,
              .experts_on_gpu = with_experts(begin, layout.gpu_experts_end),
              .weight_bytes = model_.weight_bytes(layout.layers),
              .paged_bytes = layout.paged,
              .cache_bytes = cache_(begin, end) + copied_caches(layout.cpu_begin(), end),
              .resident_bytes = memory(layout).needed,
              .budget_bytes = memory(layout).available,
              .vram_bytes = vram.needed,
              .vram_budget_bytes = vram.available,
              .seconds = timing.decode,
              .prefill_seconds = timing.prefill};
  if (layout.layers.size() == model_.layer_count()) {
    stage.weight_bytes += second_table_bytes(layout);
  }
  (layout.paged > 0 ? stage.experts_on_disk : stage.experts_in_ram) =
      with_experts(layout.gpu_experts_end, end);
  if (layout.paged > 0) {
    const Bytes experts = experts_(layout.gpu_experts_end, end);
    stage.kept_share = 1.0 * (experts - layout.paged) / experts;
    stage.expert_cache_bytes = experts - layout.paged + scratch_.passing_experts;
  }
  for (int gpu = 0; gpu < gpu_count(); ++gpu) {
    if (!layout.uses(gpu)) continue;
    const auto& [caps, budget] = host_.gpus[gpu];
    const LayerRange held = layout.on_gpu(gpu);
    if (!held.empty()) stage.devices.push_back({caps.name, held});
    const Bytes bytes = gpu_bytes(layout, gpu);
    const Bytes copies = copied_caches(held.begin, held.end);
    stage.cache_bytes += copies;
    const Bytes weights = bytes - gpu_overhead(layout, gpu) - cache_(held.begin, held.end) -
                          copies + (layout.head == gpu ? head_bytes(layout) : 0);
    stage.gpus.push_back({caps.name, weights, bytes, budget});
  }
  if (layout.cpu_begin() < end)
    stage.devices.push_back({host_.cpu.name, {layout.cpu_begin(), end}});
  if (has_head(layout.layers)) {
    stage.head_device =
        (layout.head == Layout::cpu ? host_.cpu : host_.gpus[layout.head].caps).name;
  }
  return stage;
}

}  // namespace baton
