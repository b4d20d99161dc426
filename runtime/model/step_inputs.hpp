#pragma once

#include <ggml.h>

#include <map>

#include "planner/cache_shape.hpp"
#include "runtime/pipeline/block_runner.hpp"

namespace baton {

// All that a graph depends on. Batches of one shape reuse a graph and change only its inputs.
struct StepShape {
  struct Sequence {
    int slot = 0;
    int count = 0;
    int visible = 0;  // positions so far, rounded up

    bool operator==(const Sequence&) const = default;
  };

  // Attention reads a multiple of `visible_step` rows, so a decode graph lasts that many tokens.
  StepShape(const Batch& batch, int context, int visible_step);

  bool operator==(const StepShape&) const = default;

  std::vector<Sequence> sequences;
  int tokens = 0;
  int outputs = 0;
};

// How a batch meets the caches that have one window, or none.
struct CacheInputs {
  int rows_kept = 0;                // for each stream
  ggml_tensor* rows = nullptr;      // where each token's key and value go
  std::vector<ggml_tensor*> masks;  // for each sequence: the rows that it reads x its tokens
};

// Likewise for the layers that keep pools of one size. A run of n tokens makes n / size pools,
// rounded up, wherever it starts. So its last may be unfinished: that one is hidden until it is
// made again.
struct PoolInputs {
  CacheShape shape;
  std::int64_t pools_kept = 0;  // for each stream
  CacheInputs ring;
  ggml_tensor* members = nullptr;    // for each pool made, the ring's rows that it is made from
  ggml_tensor* absences = nullptr;   // span x pools: -inf for a member before position 0, else 0
  ggml_tensor* positions = nullptr;  // of each pool's own first token
  ggml_tensor* rows = nullptr;       // where each pool goes
  std::vector<ggml_tensor*> masks;   // for each sequence: the pools that it reads x its tokens
};

// Turns numbers of tokens or experts into places among those that a member of a group has.
struct OwnInputs {
  UnitRange own;
  ggml_tensor* places = nullptr;  // for each number; another's has `absent` here
  ggml_tensor* gains = nullptr;   // 1 x numbers: 0 for another's, else 1
  std::int32_t absent = 0;
};

struct Hyperparameters;

// The tensors through which a batch enters its graph.
struct StepInputs {
  StepInputs(ggml_context& context, const StepShape& shape, const Hyperparameters& model,
             const BlockSpec& block);

  // Skips the tensors that the graph does not use.
  void fill(const Batch& batch, std::span<const float> hidden_rows) const;

  ggml_tensor* tokens;
  ggml_tensor* hidden;
  ggml_tensor* positions;
  ggml_tensor* ring_rows;          // for each sequence, as RecurrentState::run() takes them
  ggml_tensor* output_rows;        // which tokens reach the head
  OwnInputs own_tokens;            // for the batch's tokens
  OwnInputs own_experts;           // for all experts; another's has place -1
  OwnInputs own_experts_or_first;  // likewise, with place 0
  std::map<std::int64_t, CacheInputs> caches;  // by CacheShape::window
  std::map<std::int64_t, PoolInputs> pools;    // by CacheShape::pool_size
};

}  // namespace baton
