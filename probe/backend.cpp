#include "probe/backend.hpp"

#include <ggml-cpu.h>
#include <sys/mman.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/units.hpp"
#include "runtime/kernels/packed_matrix.hpp"

namespace baton {
namespace {

// Back ends may be loaded at run time, so their own functions are found by name.
template <typename Function>
Function* function_of(const Device& device, const char* name) {
  ggml_backend_reg_t backend = ggml_backend_dev_backend_reg(device.handle);
  return reinterpret_cast<Function*>(ggml_backend_reg_get_proc_address(backend, name));
}

#define BATON_CPU_FUNCTION(device, name) function_of<decltype(name)>(device, #name)

}  // namespace

Backend::Backend(Device device, int threads)
    : device_(std::move(device)), backend_(ggml_backend_dev_init(device_.handle, nullptr)) {
  if (!backend_) throw Error("device {} did not start", device_.name);
  if (!device_.is_cpu()) return;
  kernels_ = chosen_kernel_set();
  threads = std::clamp(threads, 1, GGML_MAX_N_THREADS);
  ggml_threadpool_params settings = ggml_threadpool_params_default(threads);
  settings.poll = 0;  // a stage waits for most of each token; its threads should sleep meanwhile
  threads_ = {BATON_CPU_FUNCTION(device_, ggml_threadpool_new)(&settings),
              BATON_CPU_FUNCTION(device_, ggml_threadpool_free)};
  BATON_CPU_FUNCTION(device_, ggml_backend_cpu_set_threadpool)(get(), threads_.get());
  function_of<void(ggml_backend_t, int)>(device_, "ggml_backend_set_n_threads")(get(), threads);
}

void Backend::pack_if_tuned(ggml_tensor& matrix) const {
  mark_packed(matrix, kernels_for(kernels_, matrix.type, matrix.ne[0]));
}

ggml_backend_buffer_type_t Backend::plain_memory() const {
  return ggml_backend_dev_buffer_type(device_.handle);
}

ggml_backend_buffer_type_t Backend::matrix_memory(const ggml_tensor& matrix) const {
  auto* extra_types = function_of<ggml_backend_buffer_type_t*(ggml_backend_dev_t)>(
      device_, "ggml_backend_dev_get_extra_bufts");
  if (!device_.is_cpu() || extra_types == nullptr) return plain_memory();
  if (kernels_for(kernels_, matrix.type, matrix.ne[0]) != nullptr) return plain_memory();

  const ggml_context_ptr context = new_tensor_context(4);
  ggml_tensor* trial = ggml_dup_tensor(context.get(), &matrix);
  const bool is_stack = matrix.ne[2] > 1;
  ggml_tensor* input = ggml_new_tensor_3d(context.get(), GGML_TYPE_F32, matrix.ne[0],
                                          is_stack ? 1 : 64, is_stack ? 64 : 1);
  const ggml_tensor* product =
      is_stack ? ggml_mul_mat_id(context.get(), trial, input,
                                 ggml_new_tensor_2d(context.get(), GGML_TYPE_I32, 1, 64))
               : ggml_mul_mat(context.get(), trial, input);
  for (ggml_backend_buffer_type_t* type = extra_types(device_.handle); *type != nullptr; ++type) {
    const ggml_backend_buffer_ptr empty(ggml_backend_buft_alloc_buffer(*type, 0));
    trial->buffer = empty.get();
    if (ggml_backend_dev_supports_op(device_.handle, product)) return *type;
  }
  return plain_memory();
}

ggml_context_ptr new_tensor_context(std::size_t tensors) {
  const std::size_t size =
      tensors * ggml_tensor_overhead() + ggml_graph_overhead_custom(tensors, false);
  return ggml_context_ptr(ggml_init({.mem_size = size, .no_alloc = true}));
}

ggml_backend_buffer_ptr allocate_tensors(ggml_context& context, ggml_backend_buffer_type_t memory) {
  const Bytes size = ggml_backend_alloc_ctx_tensors_from_buft_size(&context, memory);
  ggml_backend_buffer_ptr buffer(ggml_backend_alloc_ctx_tensors_from_buft(&context, memory));
  if (!buffer) {
    throw Error("cannot allocate {} of {} memory", format_bytes(size),
                ggml_backend_buft_name(memory));
  }
  return buffer;
}

void prefer_huge_pages(ggml_backend_buffer_t host_buffer) {
  constexpr std::size_t huge_page = std::size_t{2} << 20;
  void* begin = ggml_backend_buffer_get_base(host_buffer);
  std::size_t size = ggml_backend_buffer_get_size(host_buffer);
  if (std::align(huge_page, huge_page, begin, size) == nullptr) return;
  ::madvise(begin, size / huge_page * huge_page, MADV_HUGEPAGE);  // only advice
}

}  // namespace baton
