#include "probe/kernel_speed.hpp"

#include <algorithm>
#include <cstring>
#include <random>
#include <vector>

#include "base/error.hpp"

#ifdef __x86_64__
#include <emmintrin.h>
#endif

namespace baton {
namespace {

constexpr std::int64_t row_length = 2048;

// Weights too large for the CPU's caches would raise the worker's peak memory above a small
// stage's. So they are small, and thrown out of the caches before each pass.
void evict_from_caches(const ggml_tensor& tensor) {
  constexpr std::size_t line_bytes = 64;
  const auto* begin = static_cast<const char*>(tensor.data);
  const char* end = begin + ggml_nbytes(&tensor);
#if defined(__x86_64__)
  for (const char* line = begin; line < end; line += line_bytes) _mm_clflush(line);
  _mm_mfence();
#elif defined(__aarch64__)
  for (const char* line = begin; line < end; line += line_bytes) asm("dc civac, %0" ::"r"(line));
  asm volatile("dsb ish" ::: "memory");
#else
#error "baton runs on x86-64 and arm64"
#endif
}

void fill_randomly(ggml_tensor& tensor) {
  std::mt19937 random;
  std::uniform_real_distribution<float> uniform(-1, 1);
  std::vector<float> row(tensor.ne[0]);
  std::ranges::generate(row, [&] { return uniform(random); });
  const std::size_t row_bytes = tensor.nb[1];
  const bool in_place = ggml_backend_buffer_is_host(tensor.buffer);
  std::vector<std::byte> staging(in_place ? 0 : ggml_nbytes(&tensor));
  std::byte* data = in_place ? static_cast<std::byte*>(tensor.data) : staging.data();
  ggml_quantize_chunk(tensor.type, row.data(), data, 0, 1, tensor.ne[0], nullptr);
  for (std::int64_t r = 1; r < tensor.ne[1]; ++r)
    std::memcpy(data + r * row_bytes, data, row_bytes);
  if (!in_place) ggml_backend_tensor_set(&tensor, data, 0, staging.size());
}

Seconds time_product(const Backend& backend, ggml_type type, std::int64_t rows,
                     std::int64_t columns, Seconds duration) {
  const ggml_context_ptr weights = new_tensor_context(1);
  ggml_tensor* matrix = ggml_new_tensor_2d(weights.get(), type, row_length, rows);
  const auto weight_memory = allocate_tensors(*weights, backend.matrix_memory(*matrix));
  if (backend.device().is_cpu()) prefer_huge_pages(weight_memory.get());
  fill_randomly(*matrix);

  constexpr std::size_t graph_size = 4;
  const ggml_context_ptr context = new_tensor_context(graph_size);
  ggml_tensor* input = ggml_new_tensor_2d(context.get(), GGML_TYPE_F32, row_length, columns);
  ggml_cgraph* graph = ggml_new_graph_custom(context.get(), graph_size, false);
  ggml_tensor* product = ggml_mul_mat(context.get(), matrix, input);
  ggml_build_forward_expand(graph, product);
  const auto scratch = allocate_tensors(*context, backend.plain_memory());
  fill_randomly(*input);

  std::vector<Seconds> passes;
  for (const Instant end = after(duration); passes.size() < 3 || Clock::now() < end;) {
    if (backend.device().is_cpu()) evict_from_caches(*matrix);
    const Instant start = Clock::now();
    if (ggml_backend_graph_compute(backend.get(), graph) != GGML_STATUS_SUCCESS) {
      throw Error("device {} failed to multiply matrices", backend.device().name);
    }
    float first = 0;  // some back ends return before they are done, but none answers this early
    ggml_backend_tensor_get(product, &first, 0, sizeof first);
    passes.emplace_back(Clock::now() - start);
  }
  std::ranges::sort(passes);
  return passes[passes.size() / 2];
}

}  // namespace

double measure_gflops(const Backend& backend, Seconds duration) {
  const std::int64_t rows = backend.device().is_cpu() ? 2048 : 16384;
  const std::int64_t columns = backend.device().is_cpu() ? 128 : 512;
  const Seconds pass = time_product(backend, GGML_TYPE_Q4_K, rows, columns, duration);
  return 2e-9 * static_cast<double>(row_length * rows * columns) / pass.count();
}

double measure_memory_rate(const Backend& backend, int threads, Seconds duration) {
  // Enough for a pass to dwarf waking the threads, and on a GPU to overflow its cache.
  const Bytes bytes = backend.device().is_cpu() ? threads * (Bytes{12} << 20) : Bytes{256} << 20;
  const auto rows = static_cast<std::int64_t>(bytes / ggml_row_size(GGML_TYPE_F32, row_length));
  return static_cast<double>(bytes) /
         time_product(backend, GGML_TYPE_F32, rows, 1, duration).count();
}

}  // namespace baton
