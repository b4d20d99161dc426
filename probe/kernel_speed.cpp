#include "probe/kernel_speed.hpp"

#include <algorithm>
#include <ctime>
#include <numeric>

#include "probe/kernel_graph.hpp"

#ifdef __x86_64__
#include <emmintrin.h>
#endif

namespace baton {
namespace {

constexpr std::size_t least_passes = 4;
constexpr std::size_t graph_size = 1024;

void flush_from_caches(const char* begin, const char* end) {
  constexpr std::size_t line_bytes = 64;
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

// Two nodes that go ahead of the kernel on the CPU. The first flushes what a real step would find
// in memory. The second starts the clock, by when every thread is awake, as it is in a real step.
void flush_node(ggml_tensor* /*node*/, int thread, int threads, void* kernel) {
  for (const ggml_tensor* tensor : static_cast<KernelGraph*>(kernel)->streamed) {
    const auto* data = static_cast<const char*>(tensor->data);
    const std::size_t size = ggml_nbytes(tensor);
    flush_from_caches(data + size * thread / threads, data + size * (thread + 1) / threads);
  }
}

void clock_node(ggml_tensor* /*node*/, int thread, int /*threads*/, void* start) {
  if (thread == 0) *static_cast<Instant*>(start) = Clock::now();
}

struct Passes {
  std::vector<double> kernel;  // seconds, for each pass
  std::vector<double> whole;   // with the flush
  double cpu_seconds = 0;      // of all passes and threads
};

Passes run_passes(const Backend& backend, KernelGraph& kernel, Seconds duration) {
  const ggml_context_ptr context = new_tensor_context(graph_size);
  ggml_cgraph* graph = ggml_new_graph_custom(context.get(), graph_size, false);
  const auto add_node = [&](ggml_custom_op_t run, void* data) {
    ggml_build_forward_expand(graph, ggml_custom_4d(context.get(), GGML_TYPE_F32, 1, 1, 1, 1,
                                                    nullptr, 0, run, GGML_N_TASKS_MAX, data));
  };
  Instant start;
  if (backend.device().is_cpu()) {
    add_node(flush_node, &kernel);
    add_node(clock_node, &start);
  }
  for (ggml_tensor* result : kernel.results) ggml_build_forward_expand(graph, result);
  const ggml_gallocr_ptr scratch(ggml_gallocr_new(backend.plain_memory()));
  const auto run = [&] {
    if (ggml_backend_graph_compute(backend.get(), graph) != GGML_STATUS_SUCCESS) {
      throw Error("device {} failed to compute", backend.device().name);
    }
    float first = 0;  // some back ends return before they are done, but none answers this early
    ggml_backend_tensor_get(kernel.results.back(), &first, 0, sizeof first);
  };
  if (!ggml_gallocr_alloc_graph(scratch.get(), graph)) throw Error("no memory to probe with");

  const Instant end = after(duration);
  run();  // touches the scratch memory for the first time
  Passes passes;
  const std::clock_t cpu_start = std::clock();
  while (passes.whole.size() < least_passes || Clock::now() < end) {
    const Instant begun = start = Clock::now();
    run();
    const Instant now = Clock::now();
    passes.kernel.push_back(Seconds(now - start).count());
    passes.whole.push_back(Seconds(now - begun).count());
  }
  passes.cpu_seconds = 1.0 * (std::clock() - cpu_start) / CLOCKS_PER_SEC;
  return passes;
}

double undisturbed(std::vector<double> seconds) {
  std::ranges::sort(seconds);
  return seconds[seconds.size() / 4];
}

}  // namespace

// A short pass usually slips between two interruptions, and a short mean is ruled by them. So each
// kernel's undisturbed time is stretched by what interruptions cost over all of the kernels.
KernelSpeeds time_kernels(const Backend& backend, int threads, std::span<const Kernel> kernels,
                          Seconds duration) {
  KernelTimes times;
  double spent = 0;
  double needed = 0;
  double cpu_seconds = 0;
  for (const Kernel& kernel : kernels) {
    auto graph = build_kernel_graph(kernel, backend, threads);
    if (!graph) continue;
    const Passes passes = run_passes(backend, *graph, duration / kernels.size());
    times[kernel] = undisturbed(passes.kernel) / graph->runs;
    spent += std::reduce(passes.whole.begin(), passes.whole.end());
    cpu_seconds += passes.cpu_seconds;
    needed += undisturbed(passes.whole) * passes.whole.size();
  }
  for (auto& [kernel, seconds] : times) seconds *= spent / needed;
  const bool starved = backend.device().is_cpu() && cpu_seconds < 0.8 * threads * spent;
  return {std::move(times), starved || spent > 1.25 * needed};
}

}  // namespace baton
