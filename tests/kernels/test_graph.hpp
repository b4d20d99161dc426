#pragma once

#include <ggml-cpp.h>

#include <algorithm>
#include <functional>
#include <random>
#include <span>
#include <vector>

#include "runtime/kernels/kernel_set.hpp"

namespace baton::testing {

// Seeded tensors in ordinary memory, and the CPU to compute on them.
class TestGraph {
 public:
  explicit TestGraph(unsigned seed);

  ggml_context* context() const { return context_.get(); }
  int between(int least, int most) { return std::uniform_int_distribution(least, most)(random_); }

  // Normal values, of which one in 64 is ten times larger, as in real activations.
  ggml_tensor* random(ggml_type type, std::int64_t width, std::int64_t rows,
                      std::int64_t planes = 1);

  ggml_tensor* packed_copy(const ggml_tensor& matrices, const KernelSet& set) const;

  ggml_cgraph* new_graph() const { return ggml_new_graph_custom(context(), 64, false); }

  // After any nodes that `graph` has.
  std::vector<float> compute(ggml_tensor* result, int threads, ggml_cgraph* graph = nullptr) const;

 private:
  std::mt19937 random_;
  ggml_context_ptr context_;
  ggml_backend_ptr backend_;
};

// The values that a row stands for.
std::vector<double> row_of(const ggml_tensor& tensor, std::int64_t row, std::int64_t plane);

double dot(std::span<const double> a, std::span<const double> b);

// A tenth more than ggml's relative error. Where that is only F32's rounding, which varies with
// the order of a sum, it is eight units in the last place.
inline double allowed_error(double ggmls) { return std::max(1.1 * ggmls, 8 * 0x1p-23); }

// Requires that every instruction set, on any threads, gives the same bits, as near the exact ones
// as allowed. `compute` takes a set, which is null for ggml's kernels, and a number of threads.
void check_every_set(std::span<const double> exact,
                     const std::function<std::vector<float>(const KernelSet*, int)>& compute);

// Adds up the squares of the differences.
double squared_error(std::span<const float> actual, std::span<const double> expected);

}  // namespace baton::testing
