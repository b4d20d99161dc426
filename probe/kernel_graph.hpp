#pragma once

#include <optional>
#include <vector>

#include "planner/kernel.hpp"
#include "probe/backend.hpp"

namespace baton {

// A kernel, or a sample of one, set up on a device with made-up data. It is no larger than a small
// stage's scratch memory, so that probing does not set a worker's peak.
struct KernelGraph {
  std::vector<ggml_context_ptr> contexts;
  std::vector<ggml_backend_buffer_ptr> buffers;
  std::vector<ggml_tensor*> streamed;  // what a real step would read from memory, not from a cache
  std::vector<ggml_tensor*> results;
  double runs = 1;  // how many runs of the kernel computing all the results amounts to
};

// Empty if the kernel is out of range, or the device cannot run it.
std::optional<KernelGraph> build_kernel_graph(const Kernel& kernel, const Backend& backend,
                                              int threads);

}  // namespace baton
