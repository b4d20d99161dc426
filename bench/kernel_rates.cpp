// Times the CPU's kernels as the probe does, with weights that come from memory.
// Usage: kernel_rates THREADS [TYPE...]      (BATON_KERNELS=ggml times ggml's)

#include <fmt/core.h>

#include "base/text.hpp"
#include "probe/kernel_speed.hpp"

using namespace baton;

namespace {

constexpr std::array token_counts{1, 2, 4, 8, 16, 128};

// A row of the table: GB/s for one token, and then billions of multiplications a second.
void print_rates(std::string_view name, const Kernel& kernel, double bytes, double products,
                 int threads) {
  const Backend backend(find_device("cpu"), threads);
  std::vector<Kernel> kernels(token_counts.size());
  std::ranges::transform(token_counts, kernels.begin(),
                         [&](int tokens) { return kernel.with_tokens(tokens); });
  const KernelTimes times = time_kernels(backend, threads, kernels, Seconds(0.5)).times;
  fmt::print("| {} | {:.1f} |", name, bytes / times.at(kernels.front()) / 1e9);
  for (const Kernel& each : kernels)
    fmt::print(" {:.0f} |", products * each.tokens / times.at(each) / 1e9);
  fmt::print("\n");
}

}  // namespace

int main(int argc, char** argv) try {
  const int threads = argc > 1 ? parse_number<int>(argv[1]).value() : 1;
  std::vector<std::string> types(argv + std::min(argc, 2), argv + argc);
  if (types.empty())
    types = {"Q4_K", "Q5_K", "Q6_K", "Q8_0", "Q4_0", "IQ4_XS", "MXFP4", "F16", "BF16"};
  fmt::print(
      "| Kernel | GB/s | 1 token | 2 | 4 | 8 | 16 | 128 |\n|---|--:|--:|--:|--:|--:|--:|--:|\n");
  for (const std::string& name : types) {
    const Kernel matrix{Kernel::Op::matrix, TensorType::parse(name), 2048, 8192};
    const TensorInfo tensor{name, {matrix.width, matrix.rows}, matrix.type};
    print_rates(name, matrix, tensor.bytes(), tensor.elements(), threads);
  }
  for (const int length : {64, 128}) {
    print_rates(fmt::format("Attention, 32 heads of {} on 8", length),
                {Kernel::Op::attention, TensorType::parse("F16"), length, 32, 8},
                2.0 * 8 * length * 2, 2.0 * 32 * length, threads);
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
