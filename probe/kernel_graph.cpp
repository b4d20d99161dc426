#include "probe/kernel_graph.hpp"

#include <algorithm>

#include "runtime/kernels/attention_node.hpp"
#include "runtime/kernels/product_node.hpp"
#include "runtime/kernels/row_nodes.hpp"

namespace baton {
namespace {

constexpr std::int64_t most_copies = 32;
constexpr std::size_t most_tensors = 32 * most_copies;

// In every ggml type, bytes of this value make numbers that are neither huge nor denormal.
constexpr std::uint8_t filler = 0x38;

bool is_in_range(const Kernel& kernel) {
  const auto within = [](std::int64_t value, std::int64_t most) {
    return value >= 1 && value <= most;
  };
  const auto type = static_cast<ggml_type>(kernel.type.id);
  if (type != GGML_TYPE_F32 && ggml_get_type_traits(type)->to_float == nullptr) return false;
  if (!within(kernel.width, 1 << 17) || !within(kernel.rows, 1 << 24) ||
      !within(kernel.tokens, 4096) || kernel.width % kernel.type.block_elements() != 0) {
    return false;
  }
  if (kernel.op == Kernel::Op::glue) return within(kernel.rows, 1 << 17) && kernel.width >= 64;
  if (kernel.op != Kernel::Op::attention) return true;
  return within(kernel.width, 1024) && within(kernel.rows, 1024) &&
         within(kernel.kv_heads, kernel.rows) && kernel.rows % kernel.kv_heads == 0 &&
         (type == GGML_TYPE_F32 || type == GGML_TYPE_F16 || type == GGML_TYPE_BF16 ||
          type == GGML_TYPE_Q8_0);
}

class Builder {
 public:
  Builder(const Kernel& kernel, const Backend& backend, int threads)
      : kernel_(kernel),
        backend_(backend),
        type_(static_cast<ggml_type>(kernel.type.id)),
        // A GPU's sample must overflow its cache, which cannot be flushed.
        most_bytes_(backend.device().is_cpu() ? std::clamp(4e6 * threads, 12e6, 64e6) : 256e6),
        most_flops_(backend.device().is_cpu() ? 2e9 * threads : 2e11),
        weights_(graph_.contexts.emplace_back(new_tensor_context(most_tensors)).get()),
        inputs_(graph_.contexts.emplace_back(new_tensor_context(most_tensors)).get()),
        nodes_(graph_.contexts.emplace_back(new_tensor_context(most_tensors)).get()) {}

  std::optional<KernelGraph> build() {
    auto* memory = backend_.plain_memory();
    if (kernel_.op == Kernel::Op::attention) {
      add_attention();
    } else if (kernel_.op == Kernel::Op::glue) {
      add_glue();
    } else {
      add_products();
      if (kernel_.op == Kernel::Op::matrix)
        memory = backend_.matrix_memory(*graph_.streamed.front());
    }
    if (!ggml_backend_dev_supports_op(backend_.device().handle, graph_.results.back())) return {};
    fill(weights_, memory);
    fill(inputs_, backend_.plain_memory());
    return std::move(graph_);
  }

 private:
  // How many of something of this size make a sample.
  std::int64_t how_many(double bytes, double flops) const {
    return static_cast<std::int64_t>(std::min(most_bytes_ / bytes, most_flops_ / flops));
  }

  std::int64_t copies_of(double bytes, double flops) const {
    return std::clamp<std::int64_t>(how_many(bytes, flops), 1, most_copies);
  }

  ggml_tensor* activations(std::int64_t width) {
    return ggml_new_tensor_2d(inputs_, GGML_TYPE_F32, width, kernel_.tokens);
  }

  void add_products() {
    constexpr std::int64_t tile = 256;  // rows come in whole tiles of any kernel
    const auto row_bytes = static_cast<double>(ggml_row_size(type_, kernel_.width));
    const double row_flops = 2.0 * kernel_.width * kernel_.tokens;
    const std::int64_t rows =
        std::min(kernel_.rows, std::max(tile, how_many(row_bytes, row_flops) / tile * tile));
    const std::int64_t copies = copies_of(row_bytes * rows, row_flops * rows);
    ggml_tensor* input = activations(kernel_.width);
    for (std::int64_t i = 0; i < copies; ++i) {
      ggml_tensor* matrix = ggml_new_tensor_2d(weights_, type_, kernel_.width, rows);
      backend_.pack_if_tuned(*matrix);
      graph_.streamed.push_back(matrix);
      graph_.results.push_back(product_node(nodes_, backend_.kernels(), matrix, input));
    }
    graph_.runs = 1.0 * copies * rows / kernel_.rows;
  }

  void add_attention() {
    const std::int64_t positions = kernel_.tokens == 1 ? 1024 : 512;
    const std::int64_t copies =
        copies_of(2.0 * ggml_row_size(type_, kernel_.width) * kernel_.kv_heads * positions,
                  4.0 * kernel_.width * kernel_.rows * kernel_.tokens * positions);
    ggml_tensor* queries = ggml_reshape_3d(nodes_, activations(kernel_.width * kernel_.rows),
                                           kernel_.width, kernel_.rows, kernel_.tokens);
    ggml_tensor* mask = ggml_new_tensor_2d(inputs_, GGML_TYPE_F16, positions, kernel_.tokens);
    const auto cache = [&] {
      return graph_.streamed.emplace_back(
          ggml_new_tensor_3d(weights_, type_, kernel_.width, positions, kernel_.kv_heads));
    };
    for (std::int64_t i = 0; i < copies; ++i) {
      graph_.results.push_back(
          attention_node(nodes_, backend_.kernels(), {queries, cache(), cache(), mask}));
    }
    graph_.runs = 1.0 * copies * positions;
  }

  void add_glue() {
    constexpr std::int64_t head = 64;
    const std::int64_t width = kernel_.width / head * head;
    const std::int64_t copies = kernel_.tokens == 1 ? most_copies / 2 : 1;
    ggml_tensor* gain = ggml_new_tensor_1d(weights_, GGML_TYPE_F32, width);
    ggml_tensor* positions = ggml_new_tensor_1d(inputs_, GGML_TYPE_I32, kernel_.tokens);
    ggml_tensor* residual = activations(width);
    ggml_tensor* inner = activations(kernel_.rows);
    for (std::int64_t i = 0; i < copies; ++i) {
      ggml_tensor* x = norm_node(nodes_, backend_.kernels(), residual, 1, gain);
      x = ggml_reshape_3d(nodes_, x, head, width / head, kernel_.tokens);
      x = ggml_rope(nodes_, ggml_rope(nodes_, x, positions, head, 0), positions, head, 0);
      x = ggml_add(nodes_, ggml_reshape_2d(nodes_, x, width, kernel_.tokens), residual);
      x = ggml_add(nodes_, norm_node(nodes_, backend_.kernels(), x, 1, gain), residual);
      graph_.results.insert(graph_.results.end(), {x, ggml_swiglu_split(nodes_, inner, inner)});
    }
    graph_.runs = static_cast<double>(copies);
  }

  void fill(ggml_context* context, ggml_backend_buffer_type_t memory) {
    ggml_backend_buffer_t buffer =
        graph_.buffers.emplace_back(allocate_tensors(*context, memory)).get();
    if (backend_.device().is_cpu()) prefer_huge_pages(buffer);
    // Repacking only moves bytes about, or flips their signs, so the filler serves there too.
    ggml_backend_buffer_clear(buffer, filler);
    for (auto* t = ggml_get_first_tensor(context); t != nullptr;
         t = ggml_get_next_tensor(context, t)) {
      const bool is_mask = context == inputs_ && t->type == GGML_TYPE_F16;
      if (t->type == GGML_TYPE_I32 || is_mask) ggml_backend_tensor_memset(t, 0, 0, ggml_nbytes(t));
    }
  }

  const Kernel& kernel_;
  const Backend& backend_;
  ggml_type type_;
  double most_bytes_;
  double most_flops_;
  KernelGraph graph_;
  ggml_context* weights_;
  ggml_context* inputs_;
  ggml_context* nodes_;
};

}  // namespace

std::optional<KernelGraph> build_kernel_graph(const Kernel& kernel, const Backend& backend,
                                              int threads) {
  return is_in_range(kernel) ? Builder(kernel, backend, threads).build() : std::nullopt;
}

}  // namespace baton
