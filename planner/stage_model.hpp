#pragma once

#include <functional>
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
  LayerRange layers;
  int gpu_end = 0;          // dense weights and cache: on the GPU before this, then on the CPU
  int gpu_experts_end = 0;  // experts: on the GPU before this, which is at most gpu_end,
  int ram_experts_end = 0;  // then in RAM before this, then on disk
  bool head_on_gpu = false;
};

// The bytes that a layout takes.
struct Footprint {
  Bytes ram = 0;  // with a GPU's, if that has unified memory
  Bytes gpu = 0;
  Bytes disk = 0;
};

// Memory wanted and memory at hand.
struct Demand {
  Bytes needed = 0;
  Bytes available = 0;

  Bytes shortfall() const { return needed > available ? needed - available : 0; }
};

// What any range of one model costs on one host. It borrows its arguments.
class StageModel {
 public:
  StageModel(const Host& host, const ModelCost& model, const Workload& workload);

  // These three take constant time.
  Footprint footprint(const Layout& layout) const;
  bool fits(const Layout& layout) const;
  Timing time(const Layout& layout) const;

  // The layout that fits and serves a typical request soonest. If there is none, there is none for
  // a longer range either.
  std::optional<Layout> best_layout(LayerRange layers) const;

  // The share of its budget that the stage would take with nothing paged, so above 1 if it pages.
  double fill(const Layout& layout) const;

  // The least memory in which the host could run these layers. It falls short exactly when there
  // is no best_layout().
  Demand least_demand(LayerRange layers) const;

  // Leaves the node, address and rank to the caller.
  Stage describe(const Layout& layout) const;

 private:
  // Totals over the layers before some layer.
  struct Totals {
    Bytes dense = 0;
    Bytes cache = 0;
    Bytes experts = 0;
    Timing dense_on_cpu, dense_on_gpu, experts_on_cpu, experts_on_gpu, paging;
    Timing expert_copies;  // to the CPU and back, in layers that have experts
  };

  template <typename Sum>
  Sum sum(Sum Totals::* part, int begin, int end) const {
    return totals_[end].*part - totals_[begin].*part;
  }

  int experts_that_fit(int begin, int end, Bytes room) const;
  Bytes second_table_bytes(const Layout& layout) const;
  Demand memory(const Footprint& bytes) const;
  void for_each_gpu_split(LayerRange layers, const std::function<void(Layout)>& visit) const;
  Layout paging_least(Layout layout) const;

  const Host& host_;
  const ModelCost& model_;
  const Workload& workload_;
  Scratch scratch_;
  std::vector<Totals> totals_;
  Timing head_on_cpu_, head_on_gpu_, copy_;
};

}  // namespace baton
