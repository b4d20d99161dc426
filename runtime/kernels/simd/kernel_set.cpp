#include "runtime/kernels/simd/parts.hpp"

namespace baton::HWY_NAMESPACE {

KernelSet kernel_set(std::string_view name) {
  KernelSet set{name,  block_products(), takes_cache, attend, join_strands,
                recur, add_rows,         normalise};
  for (const MatrixKernels& kernels : float_products()) set.matrices.push_back(kernels);
  return set;
}

}  // namespace baton::HWY_NAMESPACE
