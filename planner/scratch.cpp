#include "planner/scratch.hpp"

#include <algorithm>
#include <numeric>
#include <set>

namespace baton {

namespace {

// Measured with bench/worker_memory.py.
constexpr Bytes process_bytes = 23 * megabyte;  // libraries, TLS and the model's index
constexpr Bytes thread_bytes = 900'000;         // a kernel's tiles, and a stack
constexpr Bytes kept_free_bytes =
    6 * megabyte;  // by the computing thread's heap, and the network's

Bytes step_tokens(const Workload& workload) {
  return std::min<Bytes>(workload.micro_batch, Bytes{1} * workload.context * workload.streams);
}

Bytes scores_per_token(const ModelCost& model, const Workload& workload) {
  return model.tokens_per_score > 0 ? workload.context / model.tokens_per_score : 0;
}

// A stage may have every step in flight waiting at its door, and copies of the one it is passing
// on.
Bytes transit_bytes(const ModelCost& model, const Workload& workload) {
  constexpr int copies_in_hand = 4;
  if (workload.most_stages == 1) return 0;
  const Bytes waiting =
      std::min<Bytes>(Bytes{1} * (workload.most_stages + 1) * workload.micro_batch,
                      Bytes{1} * workload.context * workload.streams);
  return kept_free_bytes +
         (waiting + copies_in_hand * step_tokens(workload)) * model.hop_width * sizeof(float);
}

// A gated feed-forward network holds its gate, its up projection and their product at once, and a
// rounded copy of that; attention needs no more for its width. Around them live the stage's input
// and output, the residual and its norm, and the gaps that ggml's allocator leaves. A lone
// token attends in up to 16 strands, which take as much as five tokens.
Bytes activation_bytes(const ModelCost& model, Bytes tokens) {
  return (tokens + 5) * 14 * model.widest_activation + tokens * 20 * model.hop_width +
         model.expanded_bytes;
}

// Attention has an f16 mask over the rows of each length of cache. An indexer gives each token its
// scores, in F32, and a mask of what it picked. Pools of tokens have a mask of their own.
Bytes mask_bytes(const ModelCost& model, const Workload& workload) {
  std::set<std::int64_t> lengths;
  for (const LayerCost& layer : model.layers) {
    if (layer.cache.token_bytes(workload.cache_type) > 0)
      lengths.insert(layer.cache.tokens_kept(workload));
  }
  Bytes bytes_per_token = 2 * std::reduce(lengths.begin(), lengths.end());
  if (model.tokens_per_score > 0) {
    const Bytes each_score = model.tokens_per_score > 1 ? 6 : 4;
    bytes_per_token += each_score * scores_per_token(model, workload) + Bytes{2} * workload.context;
  }
  return step_tokens(workload) * bytes_per_token;
}

// What a step takes to work on one layer's state or pools.
Bytes cache_work_bytes(const CacheShape& cache, const Workload& workload) {
  const Bytes tokens = step_tokens(workload);
  const Bytes sequences = std::min<Bytes>(workload.streams, tokens);

  // A recurrence puts out a state for each sequence, and two for one too long to roll back. A
  // replay has memory of its own, which is less than a stream keeps for it.
  const Bytes recurring =
      (sequences + tokens / rollback_reach) * cache.state_bytes + cache.rollback_bytes;

  // Pools are copied to join the ring, and have a score and three masks for each token. Each
  // sequence may begin one, whose members' values and gates are gathered and transposed.
  const Bytes pooled =
      cache.pools(workload.context) * (cache.pool_bytes(workload.cache_type) + 10 * tokens);
  return recurring + pooled + sequences * 3 * cache.pool_span * cache.pool_width * sizeof(float);
}

// Where a stream's rows may end within a block, a GPU may need a filled-up copy of them and the
// mask.
Bytes whole_block_bytes(const CacheShape& cache, const Workload& workload) {
  const Bytes row = cache.token_bytes(workload.cache_type);
  const Bytes rows = cache.tokens_kept(workload) + cache.pools(workload.context);
  if (row == 0 || (rows % gpu_row_block == 0 && cache.pool_size == 0)) return 0;
  return (rows + gpu_row_block) * (row + 2 * step_tokens(workload));
}

}  // namespace

Scratch scratch_for(const ModelCost& model, const Workload& workload, int threads) {
  const Bytes tokens = step_tokens(workload);
  Bytes cache_work = 0;
  Bytes whole_blocks = 0;
  Bytes active_experts = 0;
  for (const LayerCost& layer : model.layers) {
    cache_work = std::max(cache_work, cache_work_bytes(layer.cache, workload));
    whole_blocks = std::max(whole_blocks, whole_block_bytes(layer.cache, workload));
    active_experts = std::max<Bytes>(active_experts, layer.expert_bytes * layer.active_fraction);
  }

  // One token's experts are read while another's are computed. Each thread computes one expert, in
  // whole huge pages, for as many as all of a step's tokens, and keeps every tensor: its input,
  // each product before and after its bias, the activation, and rounded copies of the inputs.
  const Bytes passing_experts = 2 * active_experts;
  const Bytes expert_graph = tokens * (20 * model.width + 24 * model.expert_width) + 3 * megabyte;

  // Each thread ranks one token's scores at a time.
  const Bytes each_thread = thread_bytes + scores_per_token(model, workload) * sizeof(int);

  return {.process = process_bytes + kept_free_bytes + threads * each_thread +
                     transit_bytes(model, workload),
          .activations = activation_bytes(model, tokens) + mask_bytes(model, workload) + cache_work,
          // The graph's output and the sampler's copy of it.
          .logits = 2 * workload.logit_rows * model.vocabulary * sizeof(float),
          // Compiled kernels and the maths library's workspace come first.
          .gpu_runtime = 256 * megabyte + whole_blocks,
          .paging = passing_experts + threads * expert_graph,
          .passing_experts = passing_experts};
}

}  // namespace baton
