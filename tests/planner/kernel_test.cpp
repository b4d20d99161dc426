#include <doctest/doctest.h>

#include "planner/glm_flash_index.hpp"
#include "planner/requantise.hpp"
#include "planner/roofline.hpp"

namespace baton::testing {

TEST_CASE("a kernel's time lies between measured batches, and follows a like matrix by size") {
  const Kernel matrix{Kernel::Op::matrix, TensorType::parse("Q4_K"), 256, 100};
  const KernelTimes times{{matrix, 1}, {matrix.with_tokens(5), 3}};
  CHECK(kernel_seconds(times, matrix, 1) == 1);
  CHECK(kernel_seconds(times, matrix, 3) == 2);
  CHECK(kernel_seconds(times, matrix, 10) == 6);
  CHECK(kernel_seconds(times, {matrix.op, matrix.type, 512, 200}, 1) == 4);
  CHECK_FALSE(kernel_seconds(times, {matrix.op, TensorType::parse("Q8_0"), 256, 100}, 1));
}

TEST_CASE("a slow weight type slows just the layers that have it") {
  const ModelCost model = price_model(glm_flash_shaped_index(), {});
  const Workload workload;
  const LayerCost& layer = model.layers[10];
  const TensorType slow_type = layer.kernels.routed.front().matrix.type;
  DeviceCaps even{.gflops = 100, .memory_bytes_per_second = 1e10};
  DeviceCaps uneven = even;
  const std::vector<Kernel> kernels = kernels_to_measure(model, workload);
  CHECK(kernels.size() <= 30);
  for (const Kernel& kernel : kernels) {
    even.kernel_times[kernel] = 1e-3 * kernel.tokens;
    uneven.kernel_times[kernel] = (kernel.type == slow_type ? 5e-3 : 1e-3) * kernel.tokens;
  }
  CHECK(expert_time(model, layer, uneven, workload).decode >
        2 * expert_time(model, layer, even, workload).decode);
  CHECK(dense_time(model, layer, uneven, workload).decode ==
        dense_time(model, layer, even, workload).decode);
}

TEST_CASE("a rung only ever shrinks matrices, in blocks that divide their rows") {
  const auto on_rung = [](const char* name, std::int64_t width, const char* stored,
                          const char* rung) {
    return requantised_type({name, {width, 64}, TensorType::parse(stored)}, *ladder_type(rung))
        .name();
  };
  CHECK(on_rung("blk.0.ffn_up.weight", 512, "F16", "q4_k") == "Q4_K");
  CHECK(on_rung("blk.0.ffn_up.weight", 576, "F16", "q4_k") == "Q4_0");
  CHECK(on_rung("blk.0.ffn_up.weight", 576, "F16", "q6_k") == "Q8_0");
  CHECK(on_rung("blk.0.ffn_up.weight", 100, "F32", "q4_k") == "F16");
  CHECK(on_rung("blk.0.ffn_up.weight", 512, "Q4_K", "int8") == "Q4_K");
  CHECK(on_rung("blk.0.ffn_gate_inp.weight", 512, "F32", "q4_k") == "F32");
}

}  // namespace baton::testing
