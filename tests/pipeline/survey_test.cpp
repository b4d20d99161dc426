#include "runtime/pipeline/survey.hpp"

#include "runtime/pipeline/deployment.hpp"
#include "runtime/pipeline/link_meter.hpp"
#include "tests/pipeline/local_cluster.hpp"
#include "tests/support/mentions.hpp"
#include "tests/support/seeded_file.hpp"

namespace baton::testing {
namespace {

constexpr Seconds brief{0.01};

}  // namespace

TEST_CASE("measurements stay as they were until they are refreshed") {
  const TempDir dir;
  LocalCluster local(2);
  const Kernel first{Kernel::Op::matrix, TensorType::parse("Q8_0"), 64, 64};
  const Kernel second = first.with_tokens(4);
  const auto measure = [&](bool refresh, const std::vector<Kernel>& kernels) {
    Fleet fleet(local.network, local.cluster);
    const NodeCaps caps =
        ClusterProbe(fleet, {dir / "cache.json", refresh, brief}).measure(kernels)[0];
    for (const Kernel& kernel : kernels) CHECK(caps.devices[0].kernel_times.contains(kernel));
    CHECK(caps.links.at(1).value().bytes_per_second > 0);
    return std::vector{caps.devices[0].gflops, caps.devices[0].kernel_times.at(first),
                       caps.disk_bytes_per_second, caps.links[1]->bytes_per_second,
                       caps.coordinator_delay_seconds.value()};
  };
  const auto original = measure(false, {first});
  CHECK(measure(false, {first}) == original);
  CHECK(measure(false, {first, second}) == original);
  const auto refreshed = measure(true, {first});
  CHECK(refreshed != original);
  CHECK(measure(false, {first}) == refreshed);
  dir.write("cache.json", R"({"version": 1, "nodes": 7)");
  CHECK(measure(false, {first}) != refreshed);
}

TEST_CASE("remembered memory holds still through small changes, and is never more than is free") {
  ProbeCache cache({});
  cache.add_speeds("node", {});
  const auto steadied = [&](Bytes free) {
    return cache.steadied("node", {.ram_available_bytes = free}).ram_available_bytes;
  };
  const Bytes kept = steadied(10'000);
  CHECK(steadied(9'900) == kept);
  CHECK(steadied(10'500) == kept);
  CHECK(steadied(5'000) <= 5'000);
  CHECK(steadied(20'000) >= 19'000);
}

TEST_CASE("a link to nowhere has no rate") {
  LocalCluster local(1);
  local.workers.clear();
  CHECK(measure_link(local.network, local.cluster.nodes[0].address).bytes_per_second == 0);
}

TEST_CASE("precision_ladder is climbed down only when listed, and only as far as needed") {
  const SeededFile file({.layers = 12, .type = TensorType::parse("F32")});
  const Workload workload{.context = 64, .prompt_tokens = 8, .reply_tokens = 8};
  LocalCluster local(1);
  local.cluster.nodes[0].device = "cpu";
  const auto deploy = [&] {
    Deployment deployment(local.network, local.cluster, file.source, workload, {},
                          {.duration = brief});
    CHECK(deployment.pipeline().generate({{1, 2}, 3}).size() == 3);
    return deployment.plan();
  };
  const auto ladder =
      std::vector{TensorType::parse("F16"), TensorType::parse("Q8_0"), TensorType::parse("Q4_K")};
  local.cluster.precision_ladder = ladder;
  const Plan roomy = deploy();
  CHECK(roomy.requantised_to.empty());

  local.cluster.nodes[0].max_ram =
      roomy.stages[0].resident_bytes - roomy.stages[0].weight_bytes * 6 / 10;
  CHECK(deploy().requantised_to == "Q8_0");
  local.cluster.precision_ladder.clear();
  check_refuses<Error>(deploy, {"does not fit"});
}

}  // namespace baton::testing
