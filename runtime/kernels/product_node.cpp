// A product is two nodes, as a custom node has no barrier or scratch memory of its own. The first
// prepares the inputs, grouped by the matrix that they meet. In the second, threads take panels.

#include "runtime/kernels/product_node.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <memory>
#include <numeric>

#include "base/error.hpp"
#include "runtime/kernels/custom_node.hpp"
#include "runtime/kernels/packed_matrix.hpp"

namespace baton {
namespace {

constexpr std::size_t line_bytes = 64;

// The first node's result: a counter on a cache line of its own, and then the records.
struct Prepared {
  static constexpr std::size_t overhead = 2 * line_bytes;

  explicit Prepared(const ggml_tensor& tensor) {
    void* start = tensor.data;
    std::size_t room = overhead;
    std::align(line_bytes, line_bytes, start, room);
    tasks_taken = static_cast<std::int64_t*>(start);
    records = static_cast<std::byte*>(start) + line_bytes;
  }

  std::int64_t* tasks_taken;
  std::byte* records;
};

std::int64_t panels_of(const ggml_tensor& matrices) {
  return (matrices.ne[1] - 1) / panel_rows + 1;
}

// The result's columns, in batches that meet one matrix. Each thread works them out for itself.
class Batches {
 public:
  struct Batch {
    std::int64_t matrix;
    std::int64_t first;
    int size;
  };

  static const Batches& of(const ggml_tensor& matrices, const ggml_tensor& x,
                           const ggml_tensor* choices, int threads) {
    thread_local Batches own;
    // A matrix of few panels has smaller batches, so that every thread gets a task.
    const std::int64_t columns = (choices != nullptr ? choices->ne[0] : x.ne[1]) * x.ne[2];
    own.most_ = std::clamp<std::int64_t>((columns * panels_of(matrices) - 1) / threads + 1, 8,
                                         most_panel_tokens);
    own.batches_.clear();
    own.order_.clear();
    if (choices != nullptr) {
      own.sort_by_choice(*choices, matrices.ne[2]);
    } else {
      const std::int64_t each = x.ne[1] * x.ne[2] / matrices.ne[2];
      for (std::int64_t i = 0; i < matrices.ne[2]; ++i) own.add(i, i * each, each);
    }
    return own;
  }

  std::span<const Batch> all() const { return batches_; }
  std::int64_t column(std::int64_t place) const { return order_.empty() ? place : order_[place]; }

 private:
  void add(std::int64_t matrix, std::int64_t first, std::int64_t count) {
    for (std::int64_t done = 0; done < count; done += most_) {
      const auto size = static_cast<int>(std::min(most_, count - done));
      batches_.push_back({matrix, first + done, size});
    }
  }

  void sort_by_choice(const ggml_tensor& choices, std::int64_t matrices) {
    const auto each_choice = [&](auto visit) {
      for (std::int64_t token = 0, column = 0; token < choices.ne[1]; ++token) {
        const auto* chosen = row_of<std::int32_t>(choices, token);
        for (std::int64_t i = 0; i < choices.ne[0]; ++i, ++column) {
          if (chosen[i] >= 0) visit(chosen[i], column);
        }
      }
    };
    places_.assign(matrices, 0);
    each_choice([&](std::int32_t matrix, std::int64_t) { ++places_.at(matrix); });
    std::int64_t total = 0;
    for (std::int64_t matrix = 0; matrix < matrices; ++matrix) {
      add(matrix, total, places_[matrix]);
      total += std::exchange(places_[matrix], total);
    }
    order_.resize(total);
    each_choice([&](std::int32_t matrix, std::int64_t at) { order_[places_[matrix]++] = at; });
  }

  std::int64_t most_ = 0;
  std::vector<Batch> batches_;
  std::vector<std::int64_t> order_;
  std::vector<std::int64_t> places_;
};

std::size_t column_bytes(const MatrixKernels& kernels, std::int64_t width) {
  return kernels.packing.slabs(width) * kernels.record_bytes;
}

void prepare(ggml_tensor* result, int thread, int threads, void* matrix_kernels) {
  const auto& kernels = *static_cast<const MatrixKernels*>(matrix_kernels);
  const ggml_tensor& x = *result->src[1];
  const ggml_tensor* choices = result->src[2];
  const Prepared prepared(*result);
  if (thread == 0) *prepared.tasks_taken = 0;

  const std::int64_t per_plane = choices != nullptr ? choices->ne[0] : x.ne[1];
  const auto [begin, end] = NodeThread{thread, threads}.share(per_plane * x.ne[2]);
  if (begin == end) return;
  const Batches& batches = Batches::of(*result->src[0], x, choices, threads);
  for (const auto& [matrix, first, size] : batches.all()) {
    std::byte* records = prepared.records + first * column_bytes(kernels, x.ne[0]);
    for (std::int64_t at = std::max(first, begin); at < std::min(first + size, end); ++at) {
      const std::int64_t column = batches.column(at);
      const float* input = row_of<float>(x, column % per_plane % x.ne[1], column / per_plane);
      kernels.prepare(input, x.ne[0], records + (at - first) * kernels.record_bytes,
                      size * kernels.record_bytes);
    }
  }
}

// Runs shrink as the work runs out: long ones stream well, and short ones end the threads together.
std::pair<std::int64_t, std::int64_t> take_tasks(std::int64_t& counter, std::int64_t total,
                                                 int threads) {
  const std::atomic_ref taken(counter);
  const std::int64_t left = total - taken.load(std::memory_order_relaxed);
  const std::int64_t run = threads == 1 ? total : std::max<std::int64_t>(1, left / (2 * threads));
  const std::int64_t first = taken.fetch_add(run, std::memory_order_relaxed);
  return {first, std::min(first + run, total)};
}

void clear_unchosen(const ggml_tensor& result, const ggml_tensor& choices, NodeThread thread) {
  const auto [begin, end] = thread.share(choices.ne[1]);
  for (std::int64_t token = begin; token < end; ++token) {
    const auto* chosen = row_of<std::int32_t>(choices, token);
    for (std::int64_t i = 0; i < choices.ne[0]; ++i) {
      if (chosen[i] < 0) std::memset(row_of(result, i, token), 0, result.nb[1]);
    }
  }
}

void multiply(ggml_tensor* result, int thread, int threads, void* matrix_kernels) {
  if (result->src[2] != nullptr) clear_unchosen(*result, *result->src[2], {thread, threads});
  const auto& kernels = *static_cast<const MatrixKernels*>(matrix_kernels);
  const ggml_tensor& matrices = *result->src[0];
  const Prepared prepared(*result->src[1]);
  const Batches& batches = Batches::of(matrices, *result->src[1]->src[1], result->src[2], threads);
  const bool is_packed = packed_for(matrices) != nullptr;
  const std::int64_t width = matrices.ne[0];
  const std::int64_t panels = panels_of(matrices);
  alignas(line_bytes) std::array<float, most_panel_tokens * panel_rows> sums;

  const auto run = [&](const Batches::Batch& batch, std::int64_t row) {
    const auto rows = static_cast<int>(std::min<std::int64_t>(panel_rows, matrices.ne[1] - row));
    kernels.multiply({row_of(matrices, row, batch.matrix),
                      is_packed && rows == panel_rows ? 0 : matrices.nb[1], rows, width,
                      prepared.records + batch.first * column_bytes(kernels, width), batch.size,
                      sums.data()});
    for (int i = 0; i < batch.size; ++i) {
      float* into = row_of<float>(*result, batches.column(batch.first + i)) + row;
      // A size that the compiler knows needs no call.
      rows == panel_rows ? std::memcpy(into, &sums[i * panel_rows], panel_rows * sizeof(float))
                         : std::memcpy(into, &sums[i * panel_rows], rows * sizeof(float));
    }
  };
  for (const std::int64_t total = panels * std::ssize(batches.all());;) {
    const auto [begin, end] = take_tasks(*prepared.tasks_taken, total, threads);
    for (std::int64_t task = begin; task < end; ++task)
      run(batches.all()[task / panels], task % panels * panel_rows);
    if (end == total) return;
  }
}

}  // namespace

ggml_tensor* product_node(ggml_context* context, const KernelSet* set, ggml_tensor* matrices,
                          ggml_tensor* x, ggml_tensor* choices) {
  const MatrixKernels* kernels = kernels_for(set, matrices->type, matrices->ne[0]);
  if (kernels == nullptr) {
    return choices != nullptr ? ggml_mul_mat_id(context, matrices, x, choices)
                              : ggml_mul_mat(context, matrices, x);
  }
  BATON_ASSERT(matrices->nb[0] == ggml_type_size(matrices->type) && matrices->ne[3] == 1);
  BATON_ASSERT(x->type == GGML_TYPE_F32 && x->ne[0] == matrices->ne[0] && x->ne[3] == 1);
  BATON_ASSERT(choices != nullptr ? choices->ne[1] == x->ne[2] : x->ne[2] % matrices->ne[2] == 0);
  if (x->nb[0] != sizeof(float)) x = ggml_cont(context, x);

  const std::int64_t per_plane = choices != nullptr ? choices->ne[0] : x->ne[1];
  const std::size_t records = per_plane * x->ne[2] * column_bytes(*kernels, x->ne[0]);
  const auto lines = static_cast<std::int64_t>((Prepared::overhead + records - 1) / line_bytes + 1);
  std::array inputs{matrices, x, choices};
  const int count = choices != nullptr ? 3 : 2;
  void* data = const_cast<MatrixKernels*>(kernels);
  inputs[1] = ggml_custom_4d(context, GGML_TYPE_I8, line_bytes, lines, 1, 1, inputs.data(), count,
                             prepare, GGML_N_TASKS_MAX, data);
  return ggml_custom_4d(context, GGML_TYPE_F32, matrices->ne[1], per_plane, x->ne[2], 1,
                        inputs.data(), count, multiply, GGML_N_TASKS_MAX, data);
}

}  // namespace baton
