#include "runtime/model/weight_group.hpp"

namespace baton {
namespace {

// Well above what any architecture asks of one layer, with a bias and a scale for each matrix.
constexpr std::size_t max_group_tensors = 64;

}  // namespace

ggml_tensor* WeightGroup::declare(const TensorInfo& info, ggml_type type, WeightUse use,
                                  const Backend& backend) {
  const ggml_context_ptr scratch = new_tensor_context(1);
  const ggml_tensor* shape =
      ggml_new_tensor_3d(scratch.get(), type, info.dim(0), info.dim(1), info.dim(2));
  auto* memory = use == WeightUse::matrix ? backend.matrix_memory(*shape) : backend.plain_memory();

  Pool& pool = pools_[memory];
  BATON_ASSERT(!pool.buffer && weights_.size() < max_group_tensors);
  if (!pool.context) pool.context = new_tensor_context(max_group_tensors);
  pool.in_ram = backend.device().is_cpu();
  ggml_tensor* tensor =
      ggml_set_name(ggml_dup_tensor(pool.context.get(), shape), info.name.c_str());
  if (use == WeightUse::matrix || use == WeightUse::packed_table) backend.pack_if_tuned(*tensor);
  weights_.emplace(info.name, Weight{&info, tensor, memory != backend.plain_memory()});
  return tensor;
}

void WeightGroup::allocate() {
  for (auto& [memory, pool] : pools_) {
    if (pool.buffer) continue;
    pool.buffer = allocate_tensors(*pool.context, memory);
    ggml_backend_buffer_set_usage(pool.buffer.get(), GGML_BACKEND_BUFFER_USAGE_WEIGHTS);
    if (pool.in_ram) prefer_huge_pages(pool.buffer.get());
  }
}

}  // namespace baton
