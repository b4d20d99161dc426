#pragma once

#include <cstdint>
#include <map>
#include <optional>

#include "planner/tensor_index.hpp"

namespace baton {

// One operation of a model, at the model's own size. The probe times these, so that a prediction
// rests on the types and shapes that will run.
struct Kernel {
  enum class Op {
    matrix,     // `rows` x `width` weights times the tokens; the device may repack them
    table,      // the same for a tied head, which only baton's own kernels repack
    attention,  // `rows` query heads of `width`, on `kv_heads`, for each position looked back over
    glue,       // a layer's norms, RoPE, activation and sums: `width` wide, and `rows` inside
  };

  Op op = Op::matrix;
  TensorType type;  // of the weights, or of the cache
  std::int64_t width = 0;
  std::int64_t rows = 0;
  std::int64_t kv_heads = 0;
  int tokens = 1;

  Kernel with_tokens(int count) const {
    Kernel other = *this;
    other.tokens = count;
    return other;
  }

  auto operator<=>(const Kernel&) const = default;
};

// Seconds for one run of each kernel on one device.
using KernelTimes = std::map<Kernel, double>;

// The kernel's time for any number of tokens, between the nearest counts that were measured. A
// matrix of another shape stands in by size, if it has the same type. Empty if nothing does.
std::optional<double> kernel_seconds(const KernelTimes& times, const Kernel& kernel, double tokens);

}  // namespace baton
