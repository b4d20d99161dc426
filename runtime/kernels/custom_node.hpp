#pragma once

#include <array>
#include <new>
#include <type_traits>
#include <utility>
#include <vector>

#include "runtime/kernels/tensor_parts.hpp"

namespace baton {

// One of the threads that compute a node.
struct NodeThread {
  int number;
  int count;

  // Its even share of `total` tasks, as a half-open range.
  std::pair<std::int64_t, std::int64_t> share(std::int64_t total) const {
    return {(total * number + count - 1) / count, (total * (number + 1) + count - 1) / count};
  }
};

// An F32 node for the CPU, on which every thread calls operation(result, thread). The context keeps
// a copy of `operation`. Null sources may only come last.
template <typename Operation>
ggml_tensor* custom_node(ggml_context* context, std::array<std::int64_t, 3> shape,
                         std::vector<ggml_tensor*> sources, const Operation& operation) {
  static_assert(std::is_trivially_destructible_v<Operation>);
  const bool no_alloc = ggml_get_no_alloc(context);
  ggml_set_no_alloc(context, false);
  void* kept = ggml_new_tensor_1d(context, GGML_TYPE_I8, sizeof operation)->data;
  ggml_set_no_alloc(context, no_alloc);
  const auto run = [](ggml_tensor* result, int thread, int threads, void* data) {
    (*static_cast<const Operation*>(data))(*result, NodeThread{thread, threads});
  };
  return ggml_custom_4d(context, GGML_TYPE_F32, shape[0], shape[1], shape[2], 1, sources.data(),
                        static_cast<int>(sources.size()), run, GGML_N_TASKS_MAX,
                        new (kept) Operation(operation));
}

}  // namespace baton
