#include "tests/kernels/test_graph.hpp"

#include <dlfcn.h>
#include <doctest/doctest.h>

#include <cmath>
#include <cstring>
#include <filesystem>
#include <numeric>

#include "base/error.hpp"
#include "runtime/kernels/packed_matrix.hpp"

namespace baton::testing {
namespace {

// Without the probe's library, so that these tests need nothing else built for another CPU.
ggml_backend_t start_cpu() {
  Dl_info library{};
  if (ggml_backend_reg_count() == 0 &&
      dladdr(reinterpret_cast<void*>(&ggml_backend_load_all), &library) != 0) {
    ggml_backend_load_all_from_path(std::filesystem::path(library.dli_fname).parent_path().c_str());
  }
  return ggml_backend_init_by_type(GGML_BACKEND_DEVICE_TYPE_CPU, nullptr);
}

}  // namespace

TestGraph::TestGraph(unsigned seed)
    : random_(seed), context_(ggml_init({.mem_size = 256 << 20})), backend_(start_cpu()) {}

ggml_tensor* TestGraph::random(ggml_type type, std::int64_t width, std::int64_t rows,
                               std::int64_t planes) {
  std::vector<float> values(width * rows * planes);
  std::normal_distribution<float> normal;
  for (float& value : values) value = normal(random_) * (random_() % 64 == 0 ? 10.0F : 1.0F);
  ggml_tensor* tensor = ggml_new_tensor_3d(context(), type, width, rows, planes);
  ggml_quantize_chunk(type, values.data(), tensor->data, 0, rows * planes, width, nullptr);
  return tensor;
}

ggml_tensor* TestGraph::packed_copy(const ggml_tensor& matrices, const KernelSet& set) const {
  ggml_tensor* copy = ggml_dup_tensor(context(), &matrices);
  auto* data = static_cast<std::byte*>(std::memcpy(copy->data, matrices.data, ggml_nbytes(copy)));
  const MatrixKernels* kernels = kernels_for(&set, copy->type, copy->ne[0]);
  BATON_ASSERT(kernels != nullptr);
  for (std::int64_t i = 0; i < copy->ne[2]; ++i)
    pack_rows(*kernels, copy->ne[0], {data + i * copy->nb[2], copy->nb[2]});
  mark_packed(*copy, kernels);
  return copy;
}

std::vector<float> TestGraph::compute(ggml_tensor* result, int threads, ggml_cgraph* graph) const {
  ggml_backend_reg_t cpu = ggml_backend_dev_backend_reg(ggml_backend_get_device(backend_.get()));
  reinterpret_cast<ggml_backend_set_n_threads_t>(ggml_backend_reg_get_proc_address(
      cpu, "ggml_backend_set_n_threads"))(backend_.get(), threads);
  if (graph == nullptr) graph = new_graph();
  ggml_build_forward_expand(graph, result);
  BATON_ASSERT(ggml_backend_graph_compute(backend_.get(), graph) == GGML_STATUS_SUCCESS);
  return {ggml_get_data_f32(result), ggml_get_data_f32(result) + ggml_nelements(result)};
}

std::vector<double> row_of(const ggml_tensor& tensor, std::int64_t row, std::int64_t plane) {
  const auto* at = static_cast<std::byte*>(tensor.data) + row * tensor.nb[1] + plane * tensor.nb[2];
  std::vector<float> values(tensor.ne[0]);
  if (tensor.type == GGML_TYPE_F32) {
    std::memcpy(values.data(), at, values.size() * sizeof(float));
  } else {
    ggml_get_type_traits(tensor.type)->to_float(at, values.data(), tensor.ne[0]);
  }
  return {values.begin(), values.end()};
}

double dot(std::span<const double> a, std::span<const double> b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

void check_every_set(std::span<const double> exact,
                     const std::function<std::vector<float>(const KernelSet*, int)>& compute) {
  const auto error_of = [&](const std::vector<float>& actual) {
    return std::sqrt(squared_error(actual, exact) / dot(exact, exact));
  };
  const double ggmls = error_of(compute(nullptr, 1));
  CHECK(ggmls < 1e-4);
  if (kernel_sets().empty()) return;
  const std::vector<float> first = compute(&kernel_sets().front(), 1);
  CHECK(error_of(first) <= allowed_error(ggmls));
  for (const KernelSet& set : kernel_sets()) CHECK(compute(&set, 3) == first);
}

double squared_error(std::span<const float> actual, std::span<const double> expected) {
  BATON_ASSERT(actual.size() == expected.size());
  return std::inner_product(actual.begin(), actual.end(), expected.begin(), 0.0, std::plus(),
                            [](double a, double b) { return (a - b) * (a - b); });
}

}  // namespace baton::testing
