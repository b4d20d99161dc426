#pragma once

#include <array>
#include <map>
#include <optional>
#include <vector>

#include "planner/host.hpp"
#include "planner/model_cost.hpp"
#include "planner/plan.hpp"
#include "planner/scratch.hpp"
#include "planner/timing.hpp"

namespace baton {

// How a host holds a range of layers. Each cut is a layer number within the range.
struct Layout {
  static constexpr int cpu = -1;

  LayerRange layers;

  // Dense weights and cache go on the host's first `gpus` GPUs in turn, and then on the CPU.
  int gpus = 0;
  std::array<int, max_gpus> gpu_ends{};

  int gpu_experts_end = 0;  // experts are on their layer's GPU before this, and then in RAM,
  Bytes paged = 0;          // except for this many bytes of them, which are on disk
  int head = cpu;           // or a GPU's place among the host's

  int cpu_begin() const { return gpus == 0 ? layers.begin : gpu_ends[gpus - 1]; }
  LayerRange on_gpu(int gpu) const {
    if (gpu >= gpus) return {layers.begin, layers.begin};
    return {gpu == 0 ? layers.begin : gpu_ends[gpu - 1], gpu_ends[gpu]};
  }
  bool uses(int gpu) const { return head == gpu || !on_gpu(gpu).empty(); }
};

// Memory wanted and memory at hand.
struct Demand {
  Bytes needed = 0;
  Bytes available = 0;

  Bytes shortfall() const { return needed > available ? needed - available : 0; }
};

// Sums over any range of layers, in constant time.
template <typename Value>
struct Sums {
  std::vector<Value> before{Value{}};

  void add(Value layer) { before.push_back(before.back() + layer); }
  Value operator()(int begin, int end) const { return before[end] - before[begin]; }
};

// What any range of one model costs on one host. It borrows its arguments.
class StageModel {
 public:
  StageModel(const Host& host, const ModelCost& model, const Workload& workload);

  bool fits(const Layout& layout) const;
  Timing time(const Layout& layout) const;

  // The layout that fits and serves a typical request soonest, of those that fill the GPUs in turn;
  // see docs/planning.md. There is one whenever any layout fits. If there is none, there is none
  // for a longer range either.
  std::optional<Layout> best_layout(LayerRange layers) const;

  // The share of its budget that the stage would take with nothing paged, so above 1 if it pages.
  double fill(const Layout& layout) const;

  // The least memory in which the host could run these layers. It falls short exactly when there
  // is no best_layout().
  Demand least_demand(LayerRange layers) const;

  // Leaves the node, address and rank to the caller.
  Stage describe(const Layout& layout) const;

 private:
  struct DeviceTimes {
    Sums<Timing> dense, experts;
    Timing head;
  };

  // A cache that later layers read too.
  struct Loan {
    Bytes bytes = 0;
    Sums<int> borrowers;
  };

  DeviceTimes times_on(const DeviceCaps& device) const;
  int gpu_count() const { return static_cast<int>(host_.gpus.size()); }
  bool has_head(LayerRange layers) const { return layers.end == model_.layer_count(); }

  Bytes copied_caches(int begin, int end) const;
  Bytes second_table_bytes(const Layout& layout) const;
  Bytes head_bytes(const Layout& layout) const;
  Bytes gpu_overhead(const Layout& layout, int gpu) const;
  Bytes gpu_bytes(const Layout& layout, int gpu) const;
  Bytes ram_bytes(const Layout& layout) const;
  Demand gpu_memory(const Layout& layout) const;
  Demand memory(const Layout& layout) const;

  Demand storage(LayerRange layers) const;
  Bytes most_paged(const Layout& layout) const;
  Bytes least_paged(const Layout& layout) const;
  int first_paged(const Layout& layout) const;

  void pack(Layout& layout, int experts_end) const;
  template <typename Visit>
  bool fill_gpus(Layout& layout, Visit& visit) const;
  template <typename Visit>
  void for_each_filling(LayerRange layers, Visit visit) const;

  const Host& host_;
  const ModelCost& model_;
  const Workload& workload_;
  Scratch scratch_;
  Bytes disk_budget_;
  Timing copy_;

  Sums<Bytes> held_;  // dense weights and cache
  Sums<Bytes> cache_, experts_, skipped_;
  std::map<int, Loan> loans_;  // by the layer that owns the cache
  Sums<Timing> paging_;
  Sums<Timing> expert_copies_;  // to the CPU and back, in layers that have experts
  DeviceTimes cpu_;
  std::vector<DeviceTimes> gpus_;
};

}  // namespace baton
