#pragma once

#include "base/units.hpp"
#include "planner/model_cost.hpp"
#include "planner/workload.hpp"

namespace baton {

// The memory a stage needs besides weights and cache. None of it grows with the number of layers.
struct Scratch {
  Bytes process = 0;          // in RAM, with the hidden states in transit
  Bytes activations = 0;      // in RAM, and again on a GPU that is used
  Bytes logits = 0;           // in the last stage's RAM, and again on a GPU that has the head
  Bytes gpu_runtime = 0;      // on a GPU that is used
  Bytes paging = 0;           // in RAM, if any expert is on disk
  Bytes passing_experts = 0;  // the part of that which holds experts
};

Scratch scratch_for(const ModelCost& model, const Workload& workload, int threads = 1);

}  // namespace baton
