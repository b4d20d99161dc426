#include "runtime/kernels/kernel_set.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cstdlib>

#include "base/error.hpp"

#if defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

namespace baton {

namespace N_AVX3_DL {
KernelSet kernel_set(std::string_view name);
}
namespace N_AVX2 {
KernelSet kernel_set(std::string_view name);
}
namespace N_NEON_WITHOUT_AES {
KernelSet kernel_set(std::string_view name);
}

namespace {

std::vector<KernelSet> supported_sets() {
  std::vector<KernelSet> sets;
#if defined(__x86_64__)
#define BATON_HAS(feature) (__builtin_cpu_supports(feature) != 0)
  if (!BATON_HAS("avx2") || !BATON_HAS("fma") || !BATON_HAS("f16c") || !BATON_HAS("bmi2"))
    return sets;
  if (BATON_HAS("avx512vl") && BATON_HAS("avx512dq") && BATON_HAS("avx512bw") &&
      BATON_HAS("avx512vnni") && BATON_HAS("avx512vbmi2") && BATON_HAS("gfni")) {
    sets.push_back(N_AVX3_DL::kernel_set("avx512"));
  }
  sets.push_back(N_AVX2::kernel_set("avx2"));
#elif defined(__aarch64__) && defined(__linux__)
  if ((getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0)
    sets.push_back(N_NEON_WITHOUT_AES::kernel_set("neon"));
#endif
  return sets;
}

}  // namespace

const MatrixKernels* kernels_for(const KernelSet* set, ggml_type type, std::int64_t width) {
  if (set == nullptr) return nullptr;
  const auto found = std::ranges::find(set->matrices, type, &MatrixKernels::type);
  return found != set->matrices.end() && width % found->packing.block_values == 0 ? &*found
                                                                                  : nullptr;
}

std::span<const KernelSet> kernel_sets() {
  static const std::vector<KernelSet> sets = supported_sets();
  return sets;
}

const KernelSet* chosen_kernel_set() {
  const char* variable = std::getenv("BATON_KERNELS");
  const std::string_view wanted = variable != nullptr ? variable : "";
  std::vector<std::string_view> names;
  for (const KernelSet& set : kernel_sets()) {
    if (wanted.empty() || wanted == set.name) return &set;
    names.push_back(set.name);
  }
  if (wanted.empty() || wanted == "ggml") return nullptr;
  names.emplace_back("ggml");
  throw InputError("BATON_KERNELS is '{}', but this CPU runs only: {}", wanted,
                   fmt::join(names, ", "));
}

}  // namespace baton
