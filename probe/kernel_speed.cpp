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

constexpr std::size_t least_passes = 3;

// Decoding a whole model has measured 5 to 12% slower than its flushed samples.
constexpr double streaming_allowance = 1.06;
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

double seconds_on(clockid_t clock) {
  timespec now{};
  clock_gettime(clock, &now);
  return static_cast<double>(now.tv_sec) + 1e-9 * static_cast<double>(now.tv_nsec);
}

// Thread 0 is the one that called for the graph.
void clock_node(ggml_tensor* /*node*/, int thread, int /*threads*/, void* start) {
  if (thread == 0) *static_cast<double*>(start) = seconds_on(CLOCK_THREAD_CPUTIME_ID);
}

// A pass on the CPU is timed by its thread's own clock, which stops while other programs run.
struct Passes {
  std::vector<double> kernel;  // seconds, for each pass
  std::vector<double> whole;   // with the flush
  double wall_seconds = 0;     // of all passes
  double cpu_seconds = 0;      // of all passes and threads
};

Passes run_passes(const Backend& backend, KernelGraph& kernel, Seconds duration) {
  const ggml_context_ptr context = new_tensor_context(graph_size);
  ggml_cgraph* graph = ggml_new_graph_custom(context.get(), graph_size, false);
  const auto add_node = [&](ggml_custom_op_t run, void* data) {
    ggml_build_forward_expand(graph, ggml_custom_4d(context.get(), GGML_TYPE_F32, 1, 1, 1, 1,
                                                    nullptr, 0, run, GGML_N_TASKS_MAX, data));
  };
  double start = 0;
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
  const clockid_t clock = backend.device().is_cpu() ? CLOCK_THREAD_CPUTIME_ID : CLOCK_MONOTONIC;
  const double wall_start = seconds_on(CLOCK_MONOTONIC);
  const double cpu_start = seconds_on(CLOCK_PROCESS_CPUTIME_ID);
  while (passes.whole.size() < least_passes || Clock::now() < end) {
    const double begun = start = seconds_on(clock);
    run();
    const double now = seconds_on(clock);
    passes.kernel.push_back(now - start);
    passes.whole.push_back(now - begun);
  }
  passes.wall_seconds = seconds_on(CLOCK_MONOTONIC) - wall_start;
  passes.cpu_seconds = seconds_on(CLOCK_PROCESS_CPUTIME_ID) - cpu_start;
  return passes;
}

// The mean without the slowest tenth.
double undisturbed(std::vector<double> seconds) {
  std::ranges::sort(seconds);
  seconds.resize(seconds.size() * 9 / 10);
  return std::reduce(seconds.begin(), seconds.end()) / static_cast<double>(seconds.size());
}

}  // namespace

// Interruptions are too few to fall evenly on the kernels. So each is timed without them, and then
// all are stretched by what they cost over the whole probe.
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
    if (backend.device().is_cpu() && kernel.tokens == 1) times[kernel] *= streaming_allowance;
    spent += passes.wall_seconds;
    cpu_seconds += passes.cpu_seconds;
    needed += undisturbed(passes.whole) * passes.whole.size();
  }
  for (auto& [kernel, seconds] : times) seconds *= spent / needed;
  const bool starved = backend.device().is_cpu() && cpu_seconds < 0.8 * threads * spent;
  return {std::move(times), starved || spent > 1.25 * needed};
}

}  // namespace baton
