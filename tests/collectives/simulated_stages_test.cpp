// A model's sums and caches on the paths that they take between GPUs, with the simulated library.

#include <doctest/doctest.h>

#include "tests/pipeline/sharing.hpp"

namespace baton::testing {
namespace {

// Computes on the CPU what is planned for a GPU, and counts what goes by NCCL.
struct Impostor : BlockRunner {
  explicit Impostor(BlockSpec spec) : real(Divisible::file().source, on_cpu(std::move(spec))) {}

  static BlockSpec on_cpu(BlockSpec spec) {
    spec.layer_devices.clear();
    return spec;
  }

  std::span<const float> forward(const Batch& batch, std::span<const float> hidden) override {
    return real.forward(batch, hidden);
  }
  void set_partners(const Partners& partners) override {
    steps_with_nccl += partners.device != nullptr ? 1 : 0;
    real.set_partners(partners);
  }
  std::optional<Bytes> cache_bytes_per_token() const override {
    return real.cache_bytes_per_token();
  }
  std::int64_t cache_units(int layer) const override { return real.cache_units(layer); }
  Regions cache_in_place(const CacheSpan& span) override { return real.cache_in_place(span); }
  Regions room_for_cache(const CacheSpan& span, Bytes size) override {
    return real.room_for_cache(span, size);
  }
  std::vector<std::byte> save_cache(const CacheSpan& /*span*/) override {
    throw Error("a cache went through the host");
  }

  ModelRunner real;
  static inline std::atomic<int> steps_with_nccl = 0;
};

}  // namespace

TEST_CASE(
    "a group sums on its devices, and takes a prefill pool's cache straight from its device") {
  LocalCluster local(
      3, {.make_block = [](const BlockSpec& spec) { return std::make_unique<Impostor>(spec); }},
      {.device_library = nccl_library()});
  Plan plan{.stages = local.stages_for({{{0, 6}, {1, 2}}}),
            .prefill = {local.stages_for({{{0, 6}}}, 2)}};
  for (auto* stages : {&plan.stages, &plan.prefill.stages}) {
    for (Stage& stage : *stages)
      stage.devices = {{fmt::format("cuda:{}", stage.node), stage.layers}};
  }
  Fleet fleet(local.network, local.cluster);
  Pipeline pipeline(fleet, plan, Divisible::workload());
  const Request request = Divisible::request(200);
  CHECK(pipeline.generate(request) == Divisible::reply(request));
  CHECK(pipeline.scheduler().counts().pooled_tokens == 199);
  CHECK(Impostor::steps_with_nccl == 2 * request.max_tokens);
}

}  // namespace baton::testing
