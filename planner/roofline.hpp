#pragma once

// How long each part of a model takes on a device: the sum of its measured kernels or, without
// those, the longer of reading its bytes and doing its arithmetic. A `layer` is one of the model's.

#include "planner/model_cost.hpp"
#include "planner/node_caps.hpp"
#include "planner/timing.hpp"

namespace baton {

// A layer's dense weights and its attention over the cache.
Timing dense_time(const ModelCost& model, const LayerCost& layer, const DeviceCaps& device,
                  const Workload& workload);

Timing expert_time(const ModelCost& model, const LayerCost& layer, const DeviceCaps& device,
                   const Workload& workload);

// Reading a layer's experts from disk, on top of expert_time().
Timing paging_time(const LayerCost& layer, double disk_bytes_per_second, const Workload& workload);

// What a layer's decode step waits besides, if any of its experts is missing, times the odds of
// that.
double miss_delay_seconds(const ModelCost& model, double share_on_disk, const Workload& workload);

// Sending hidden states between a GPU and the CPU, one way.
Timing device_copy_time(const ModelCost& model, const Workload& workload);

Timing head_time(const ModelCost& model, const DeviceCaps& device, const Workload& workload);

}  // namespace baton
