#include "planner/stage_model.hpp"

#include <algorithm>
#include <limits>
#include <numeric>
#include <random>

#include "tests/planner/scenario.hpp"
#include "tests/support/mentions.hpp"

namespace baton::testing {
namespace {

constexpr double never = std::numeric_limits<double>::infinity();

void add_gpu(NodeCaps& caps, double gigabytes, double speed = 20) {
  caps.devices.push_back(gpu(gigabytes, speed));
  caps.devices.back().name = fmt::format("cuda:{}", caps.devices.size() - 2);
}

// One node with `gpus` GPUs, each faster than its CPU, and a model of uneven layers.
Scenario random_node(unsigned seed, int gpus, bool equal_gpus) {
  std::mt19937 engine(seed);
  const auto between = [&](double low, double high) {
    return low + (high - low) * static_cast<double>(engine() % 1001) / 1000;
  };
  const auto megabytes = [&](double low, double high) {
    return static_cast<Bytes>(between(low, high) * megabyte);
  };
  Scenario s{.model = uniform_model(1 + static_cast<int>(engine() % 6))};
  const bool routed = engine() % 3 > 0;
  for (LayerCost& layer : s.model.layers) {
    layer.dense_bytes = megabytes(100, 1000);
    layer.dense_flops = layer.dense_bytes * between(0.5, 4);
    layer.expert_bytes = routed && engine() % 4 > 0 ? megabytes(200, 2000) : 0;
    layer.active_fraction = between(0.05, 0.3);
    layer.expert_flops = layer.expert_bytes * layer.active_fraction * between(0.5, 4);
    layer.cache.key_width = static_cast<std::int64_t>(engine() % 8192);
  }
  if (s.model.layer_count() > 2 && engine() % 4 == 0) s.model.layers.back().cache.borrowed_from = 0;
  s.model.embedding_bytes = s.model.head_bytes = megabytes(0, 800);
  s.model.tied_bytes = engine() % 2 == 0 ? s.model.head_bytes : 0;

  Node& node = s.add(between(0.3, 5), between(0.5, 4));
  NodeCaps& caps = s.caps[0];
  caps.disk_free_bytes = engine() % 5 * gigabyte;
  caps.disk_bytes_per_second = between(1e8, 3e9);
  const bool gpu_only = engine() % 4 == 0;
  for (int i = 0; i < gpus; ++i) {
    add_gpu(caps, between(0.2, 4), equal_gpus ? 20 : between(5, 30));
    if (gpu_only) node.device += (i > 0 ? "+" : "") + caps.devices.back().name;
  }
  if (gpus == 1) caps.devices.back().shares_ram = engine() % 3 == 0;
  return s;
}

// Tries every cut between devices, every cut of the experts and every place for the head.
struct AllLayouts {
  const Scenario& scenario;
  const Host& host;
  const StageModel& stage;

  // Paging more is never faster, so it pages the least that brings RAM within the budget.
  double seconds(Layout layout) const {
    if (!stage.fits(layout)) {
      const Stage held = stage.describe(layout);
      const Bytes buffer = scratch_for(scenario.model, scenario.cluster.workload).paging;
      const Demand ram{held.resident_bytes - held.vram_bytes + buffer, host.ram_budget};
      layout.paged = ram.shortfall();
    }
    return stage.fits(layout) ? stage.time(layout).request(scenario.cluster.workload) : never;
  }

  double best(Layout layout) const {
    const auto [begin, end] = layout.layers;
    const int from = layout.cpu_begin();
    double least = never;
    if (layout.gpus < std::ssize(host.gpus)) {
      for (int& cut = layout.gpu_ends[layout.gpus++] = from; cut <= end; ++cut) {
        least = std::min(least, best(layout));
      }
      return least;
    }
    const int heads = end == scenario.model.layer_count() ? layout.gpus : 0;
    for (int experts = host.gpu_only ? end : begin; experts <= from; ++experts) {
      layout.gpu_experts_end = experts;
      for (layout.head = host.gpu_only && heads > 0 ? 0 : -1; layout.head < heads; ++layout.head) {
        least = std::min(least, seconds(layout));
      }
    }
    return least;
  }
};

// How many times longer than the best of all each range's chosen layout takes, where any fits.
std::vector<double> slowdowns(int gpus, bool equal_gpus, unsigned seeds) {
  std::vector<double> ratios;
  for (unsigned seed = 0; seed < seeds; ++seed) {
    CAPTURE(seed);
    const Scenario s = random_node(seed, gpus, equal_gpus);
    const Host host = hosts_of(s.cluster, s.caps).front();
    const StageModel stage(host, s.model, s.cluster.workload);
    for (int begin = 0; begin < s.model.layer_count(); ++begin) {
      for (int end = begin + 1; end <= s.model.layer_count(); ++end) {
        const auto layout = stage.best_layout({begin, end});
        const double best = AllLayouts{s, host, stage}.best({.layers = {begin, end}});
        REQUIRE(layout.has_value() == (best != never));
        REQUIRE(layout.has_value() == (stage.least_demand({begin, end}).shortfall() == 0));
        if (!layout) continue;
        REQUIRE(stage.fits(*layout));
        if (end > begin + 1) REQUIRE(stage.best_layout({begin + 1, end}).has_value());
        if (end > begin + 1) REQUIRE(stage.best_layout({begin, end - 1}).has_value());
        ratios.push_back(stage.time(*layout).request(s.cluster.workload) / best);
      }
    }
  }
  REQUIRE(ratios.size() > seeds);
  return ratios;
}

TEST_CASE("with at most one GPU, a stage's layout is the fastest of all that fit") {
  CHECK(std::ranges::max(slowdowns(0, true, 500)) == 1);
  CHECK(std::ranges::max(slowdowns(1, true, 1500)) == 1);
  CHECK(std::ranges::max(slowdowns(1, false, 1500)) == 1);
}

TEST_CASE("with equally fast GPUs, a layout is within a few copies of the fastest of all") {
  CHECK(std::ranges::max(slowdowns(2, true, 1000)) < 1.02);
  CHECK(std::ranges::max(slowdowns(3, true, 300)) < 1.02);
}

TEST_CASE("with unequal GPUs, a layout exists whenever any does and is usually the fastest") {
  for (const int gpus : {2, 3}) {
    const std::vector<double> ratios = slowdowns(gpus, false, 500);
    CHECK(std::ranges::count(ratios, 1.0) > 0.99 * ratios.size());
    CHECK(std::reduce(ratios.begin(), ratios.end()) < 1.001 * ratios.size());
  }
}

TEST_CASE("a node fills its GPUs in turn, the fastest first, each within its own memory") {
  Scenario s;
  s.add(20);
  add_gpu(s.caps[0], 4, 10);
  add_gpu(s.caps[0], 6, 20);
  const Stage stage = s.planned().stages[0];
  REQUIRE(stage.devices.size() == 3);
  CHECK(stage.devices[0].device == "cuda:1");
  CHECK(stage.devices[0].layers == LayerRange{0, 5});
  CHECK(stage.devices[1].layers == LayerRange{5, 8});
  CHECK(stage.devices[2].device == "cpu");
  CHECK(stage.head_device == "cuda:1");
  CHECK(stage.gpus.at(0).weight_bytes == 5100 * megabyte);
  CHECK(stage.gpus.at(1).budget_bytes == 4 * gigabyte);
  CHECK(stage.vram_bytes == stage.gpus[0].resident_bytes + stage.gpus[1].resident_bytes);

  s.cluster.nodes[0].device = "cuda:0+cuda:0+cpu";
  CHECK(s.planned().stages[0].vram_budget_bytes == 4 * gigabyte);
  s.cluster.nodes[0].device = "cuda:0+cuda:1";
  CHECK(std::holds_alternative<NoFit>(s.outcome()));
  s.caps[0].devices[1].shares_ram = true;
  check_refuses([&] { s.outcome(); }, {"cuda:0", "another GPU"});
}

TEST_CASE("a card that two back ends list counts once") {
  Scenario s;
  s.add(20);
  add_gpu(s.caps[0], 6, 20);
  add_gpu(s.caps[0], 6, 15);
  s.caps[0].devices.back().name = "vulkan:0";
  CHECK(s.planned().stages[0].vram_budget_bytes == 6 * gigabyte);
}

TEST_CASE("workers on one machine divide only the GPUs that they both use") {
  Scenario s;
  for (int i = 0; i < 2; ++i) {
    s.add(20);
    s.caps[i].machine = "one";
    add_gpu(s.caps[i], 8);
    add_gpu(s.caps[i], 6);
  }
  const auto budgets = [&](const char* first, const char* second) {
    s.cluster.nodes[0].device = first;
    s.cluster.nodes[1].device = second;
    std::vector<Bytes> gigabytes;
    for (const Host& host : hosts_of(s.cluster, s.caps)) {
      for (const Host::Gpu& each : host.gpus) gigabytes.push_back(each.budget / gigabyte);
    }
    return gigabytes;
  };
  // Less what NCCL needs, and rounded down.
  CHECK(budgets("cuda:0", "cuda:1") == std::vector<Bytes>{7, 5});
  CHECK(budgets("", "cuda:0") == std::vector<Bytes>{5, 7});
  CHECK(budgets("", "") == std::vector<Bytes>{4, 3, 4, 3});
}

TEST_CASE("a node that is sent its weights gets no more of them than its disk holds") {
  Scenario s;
  s.add(30, 4);
  s.add(30);
  s.caps[0].is_sent_weights = true;
  s.caps[0].disk_free_bytes = 5 * gigabyte;
  const Plan plan = s.planned();
  REQUIRE(plan.stages.size() == 2);
  for (const Stage& stage : plan.stages) CHECK(stage.layers.size() == (stage.node == 0 ? 4 : 8));
  s.caps[1] = s.caps[0];
  const auto outcome = baton::plan(s.cluster, s.caps, s.model, Workload{});
  CHECK(std::get<NoFit>(outcome).message.contains("cache_gb allows 4.50 GB"));
}

TEST_CASE("each further byte of RAM is a byte less on disk, and saves its reading") {
  Scenario s{.model = uniform_model(12, 0.9)};
  s.add(5);
  s.caps[0].has_checkpoint = true;
  s.caps[0].disk_bytes_per_second = 1e9;
  Stage before = s.planned().stages[0];
  for (int step = 0; step < 20; ++step) {
    s.caps[0].ram_available_bytes += 100 * megabyte;
    const Stage stage = s.planned().stages[0];
    CHECK(before.paged_bytes - stage.paged_bytes == 100 * megabyte);
    // An eighth of the bytes is used by a token, read at 1 GB/s and transposed at 20. A little
    // more is saved by layers that miss nothing.
    CHECK(before.seconds - stage.seconds > 0.1 / 8 * (1 + 1.0 / 20));
    CHECK(before.seconds - stage.seconds < 0.1 / 8 * (1 + 1.0 / 20) + 0.1e-3);
    CHECK(stage.experts_on_disk.size() * (1 - stage.kept_share) ==
          doctest::Approx(stage.paged_bytes / 900e6));
    before = stage;
  }
}

TEST_CASE("layers that share a cache stay on one node, whatever the policy") {
  Scenario s;
  for (int layer = 8; layer < 12; ++layer) s.model.layers[layer].cache.borrowed_from = 4;
  s.add(10);
  s.add(10);
  for (const Policy policy : {Policy::automatic, Policy::ram_balanced}) {
    s.cluster.policy = policy;
    CHECK(s.planned().stages.back().layers.begin <= 4);
  }
  for (NodeCaps& caps : s.caps) caps.ram_available_bytes = 7 * gigabyte;
  check_mentions(s.refused().message, {"layers 4:12"});
  s.cluster.nodes[0].layers = LayerRange{0, 9};
  check_refuses([&] { s.outcome(); }, {"n0:1", "\"0:9\"", "4:12 share caches"});
}

TEST_CASE("weights that are requantised at load never page") {
  Scenario s{.model = uniform_model(12, 0.9)};
  s.add(5);
  s.caps[0].has_checkpoint = true;
  CHECK(s.planned().stages[0].paged_bytes > 0);
  s.model.requantised_to = TensorType::parse("Q4_K");
  CHECK(s.refused().needed_bytes > 12 * gigabyte);
}

}  // namespace
}  // namespace baton::testing
