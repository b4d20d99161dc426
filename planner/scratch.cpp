#include "planner/scratch.hpp"

#include <algorithm>

namespace baton {

namespace {

// Measured with bench/worker_memory.py.
constexpr Bytes process_bytes = 23 * megabyte;  // libraries, TLS and the model's index
constexpr Bytes thread_bytes = 600'000;         // a kernel's tiles, and a stack

Bytes step_tokens(const Workload& workload) {
  return std::min<Bytes>(workload.micro_batch, Bytes{1} * workload.context * workload.streams);
}

// A stage may have every step in flight waiting at its door, and copies of the one it is passing
// on.
Bytes transit_bytes(const ModelCost& model, const Workload& workload) {
  constexpr int copies_in_hand = 4;
  if (workload.most_stages == 1) return 0;
  const Bytes waiting =
      std::min<Bytes>(Bytes{1} * (workload.most_stages + 1) * workload.micro_batch,
                      Bytes{1} * workload.context * workload.streams);
  return (waiting + copies_in_hand * step_tokens(workload)) * model.hop_width * sizeof(float);
}

}  // namespace

Scratch scratch_for(const ModelCost& model, const Workload& workload, int threads) {
  const Bytes tokens = step_tokens(workload);

  // A gated feed-forward network holds its gate, its up projection and their product at once, and
  // a rounded copy of that. Around it live the stage's input and output, the residual and its norm.
  const Bytes bytes_per_token = 14 * model.widest_activation + 16 * model.hop_width;

  // Attention has an f16 mask over the context, and another over a window's ring.
  // Pools are copied to join the ring, and have a score and three masks for each token.
  std::int64_t ring = 0;
  Bytes pooled = 0;
  for (const LayerCost& layer : model.layers) {
    pooled =
        std::max<Bytes>(pooled, layer.cache.pools(workload.context) *
                                    (layer.cache.pool_bytes(workload.cache_type) + 10 * tokens));
    if (layer.cache.window > 0) ring = std::max(ring, layer.cache.tokens_kept(workload));
  }
  const Bytes mask = tokens * (workload.context + ring) * 2 + pooled;

  Bytes active_experts = 0;
  for (const LayerCost& layer : model.layers) {
    active_experts = std::max<Bytes>(active_experts, layer.expert_bytes * layer.active_fraction);
  }

  // One token's experts are read while another's are computed. Each thread computes one expert, in
  // whole huge pages, for as many as all of a step's tokens.
  const Bytes passing_experts = 2 * active_experts;
  const Bytes inner = model.widest_activation / std::max<Bytes>(1, model.experts_used);
  const Bytes expert_graph = tokens * (2 * model.width + 3 * inner) * sizeof(float) + 3 * megabyte;

  return {.process = process_bytes + threads * thread_bytes + transit_bytes(model, workload),
          .activations = tokens * bytes_per_token + mask,
          // The graph's output and the sampler's copy of it.
          .logits = 2 * workload.logit_rows * model.vocabulary * sizeof(float),
          // Compiled kernels and the maths library's workspace.
          .gpu_runtime = 256 * megabyte,
          .paging = passing_experts + threads * expert_graph,
          .passing_experts = passing_experts};
}

}  // namespace baton
