#include "planner/scratch.hpp"

#include <algorithm>

namespace baton {

Scratch scratch_for(const ModelCost& model, const Workload& workload) {
  const Bytes tokens = workload.micro_batch;

  // A gated feed-forward network holds its gate, its up projection and their product at once.
  // Around it live the stage's input and output, the residual and its normed copy.
  const Bytes values_per_token = 3 * model.widest_activation + 4 * model.hop_width;
  const Bytes mask = tokens * workload.context * 2;  // f16

  Bytes active_experts = 0;
  for (const LayerCost& layer : model.layers) {
    active_experts = std::max<Bytes>(active_experts, layer.expert_bytes * layer.active_fraction);
  }

  return {.process = 30 * megabyte,
          .activations = tokens * values_per_token * sizeof(float) + mask,
          // The graph's output and the sampler's copy of it.
          .logits = 2 * workload.logit_rows * model.vocabulary * sizeof(float),
          // Compiled kernels and the maths library's workspace.
          .gpu_runtime = 256 * megabyte,
          // One token's experts are read while another's are computed.
          .paging = 2 * active_experts};
}

}  // namespace baton
