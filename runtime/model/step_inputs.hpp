#pragma once

#include <ggml.h>

#include "runtime/pipeline/block_runner.hpp"

namespace baton {

// All that a graph depends on. Batches of one shape reuse a graph and change only its inputs.
struct StepShape {
  struct Sequence {
    int slot = 0;
    int count = 0;
    int visible = 0;  // cache rows that attention reads, rounded up

    bool operator==(const Sequence&) const = default;
  };

  // Attention reads a multiple of `visible_step` rows, so a decode graph lasts that many tokens.
  StepShape(const Batch& batch, int context, int visible_step);

  bool operator==(const StepShape&) const = default;

  std::vector<Sequence> sequences;
  int tokens = 0;
  int outputs = 0;
};

// The tensors through which a batch enters its graph.
struct StepInputs {
  StepInputs(ggml_context& context, const StepShape& shape, std::int64_t width);

  // Skips the tensors that the graph does not use.
  void fill(const Batch& batch, std::span<const float> hidden_rows, int context) const;

  ggml_tensor* tokens;
  ggml_tensor* hidden;
  ggml_tensor* positions;
  ggml_tensor* cache_rows;          // where each token's key and value go
  ggml_tensor* output_rows;         // which tokens reach the head
  std::vector<ggml_tensor*> masks;  // causal, one for each sequence
};

}  // namespace baton
