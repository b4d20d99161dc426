#pragma once

#include <vector>

#include "planner/blocks.hpp"
#include "planner/cuts.hpp"
#include "planner/kernel.hpp"
#include "planner/workload.hpp"

namespace baton {

struct ModelCost;

// The operations of one layer.
struct LayerKernels {
  struct Product {
    Kernel matrix;
    double copies = 1;         // in the tensor: one for each expert, or for each head
    std::optional<Part> part;  // with which a group divides it
  };

  std::vector<Product> dense;
  std::vector<Product> routed;
  std::int64_t heads = 0;  // 0 unless it has plain attention over keys and values
  std::int64_t kv_heads = 0;
  std::int64_t head_width = 0;
  std::int64_t inner_width = 0;

  std::optional<Kernel> attention(const Workload& workload) const;
  Kernel glue(std::int64_t width) const;
};

// Sets each layer's kernels, and the head's. `model` is priced from `blocks`.
void list_kernels(ModelCost& model, const Blocks& blocks, const Metadata& metadata,
                  const Cuts& cuts);

// What the probe should time for this model: the few shapes that take most of a token's time, at
// the batch sizes that the workload can bring.
std::vector<Kernel> kernels_to_measure(const ModelCost& model, const Workload& workload);

}  // namespace baton
