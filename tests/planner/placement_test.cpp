#include "tests/planner/scenario.hpp"
#include "tests/support/mentions.hpp"

namespace baton::testing {
namespace {

TEST_CASE("for latency, one node that holds the model beats several, and the fastest wins") {
  Scenario s;
  s.add(20);
  s.add(20, 2);
  s.add(0.5, 9);
  const Plan plan = s.planned();
  CHECK(cuts(plan) == "n1=0:12");
  CHECK(plan.stages[0].head_device == "cpu");
  CHECK(plan.stages[0].seconds == doctest::Approx(12.1e9 / 40e9).epsilon(0.01));
  REQUIRE(plan.unused.size() == 2);
  check_mentions(plan.unused[0].reason, {"6.4% slower", "its speed"});
  check_mentions(plan.unused[1].reason, {"500 MB", "one layer"});
}

TEST_CASE("equal nodes keep the file's order, and ranks count down to the head") {
  Scenario s;
  for (int i = 0; i < 4; ++i) s.add(5.5);
  s.cluster.workload.prompt_tokens = 100;  // one chunk, which more stages would not speed up
  const Plan plan = s.planned();
  CHECK(cuts(plan) == "n0=0:5 n1=5:10 n2=10:12");
  CHECK(plan.stages[0].rank == 2);
  CHECK(plan.stages[2].rank == 0);
  CHECK(plan.stages[0].head_device.empty());
}

TEST_CASE("for throughput, nodes are recruited only as far as the streams can keep them busy") {
  Scenario s;
  for (int i = 0; i < 6; ++i) s.add(20);
  s.cluster.workload.streams = 3;
  s.cluster.workload.prompt_tokens = s.cluster.workload.micro_batch =
      1;  // nothing to overlap or batch
  const Plan plan = s.planned();
  CHECK(plan.stages.size() < 6);
  CHECK(plan.tokens_per_second == doctest::Approx(3 / plan.seconds_per_token).epsilon(0.02));
  s.cluster.workload.streams = 32;
  CHECK(s.planned().stages.size() == 6);
}

TEST_CASE("the balancing policies give every node a stage, by memory or by speed") {
  Scenario s;
  s.add(60, 1);
  s.add(40, 2);
  s.add(20, 3);
  s.cluster.policy = Policy::ram_balanced;
  CHECK(cuts(s.planned()) == "n0=0:6 n1=6:10 n2=10:12");
  s.cluster.policy = Policy::throughput;
  CHECK(cuts(s.planned()) == "n0=0:2 n1=2:6 n2=6:12");

  s.cluster.nodes[2].max_ram = 3500 * megabyte;
  CHECK(cuts(s.planned()) == "n0=0:3 n1=3:9 n2=9:12");
  s.model = uniform_model(2);
  CHECK(s.planned().stages.size() == 2);
}

TEST_CASE("pins hold under every policy, even out of the file's order") {
  Scenario s;
  s.add(20, 0.1).layers = LayerRange{9, 12};
  s.add(20);
  for (const Policy policy : {Policy::automatic, Policy::ram_balanced, Policy::throughput}) {
    s.cluster.policy = policy;
    CHECK(cuts(s.planned()) == "n1=0:9 n0=9:12");
  }
  s.cluster.policy = Policy::manual;
  check_refuses([&] { s.outcome(); }, {"gap at 0:9", "manual"});
  s.cluster.nodes[1].layers = LayerRange{0, 10};
  check_refuses([&] { s.outcome(); }, {"overlap", "n0:1", "n1:1"});
  s.cluster.nodes[1].layers = LayerRange{0, 9};
  s.add(20);
  CHECK(cuts(s.planned()) == "n1=0:9 n0=9:12");
  s.cluster.nodes[0].max_ram = 2 * gigabyte;
  check_mentions(s.refused().message, {"n0:1", "pinned layers 9:12", "2.00 GB"});
  s.cluster.nodes[0].layers = LayerRange{9, 13};
  check_refuses([&] { s.outcome(); }, {"9:13", "0:12"});
}

TEST_CASE("the shortfall of a model that does not fit is exactly what would make it fit") {
  Scenario s;
  s.add(10);
  const NoFit no_fit = s.refused();
  CHECK(no_fit.available_bytes == 10 * gigabyte);
  check_mentions(no_fit.message, {format_bytes(no_fit.needed_bytes), "10.0 GB"});
  s.caps[0].ram_available_bytes = no_fit.needed_bytes - 1;
  CHECK(std::holds_alternative<NoFit>(s.outcome()));
  s.caps[0].ram_available_bytes = no_fit.needed_bytes;
  CHECK(s.planned().stages[0].resident_bytes == no_fit.needed_bytes);
}

TEST_CASE("nodes on one machine divide its RAM after the reserve, and a cap frees the rest") {
  Scenario s;
  s.cluster.policy = Policy::ram_balanced;
  s.cluster.reserve_ram.reset();
  for (int i = 0; i < 3; ++i) s.add(31);
  for (NodeCaps& caps : s.caps) caps.machine = "one";
  CHECK(s.planned().stages[0].budget_bytes == 10 * gigabyte);
  s.cluster.nodes[1].max_ram = 4 * gigabyte;
  const Plan plan = s.planned();
  CHECK(plan.stages[0].budget_bytes == 13 * gigabyte);
  CHECK(plan.stages[1].budget_bytes == 4 * gigabyte);
  CHECK(plan.stages[2].budget_bytes == 13 * gigabyte);
}

TEST_CASE("experts that do not fit go to disk, if it has room or already has them") {
  Scenario s{.model = uniform_model(12, 0.9)};
  s.add(5);
  CHECK(std::holds_alternative<NoFit>(s.outcome()));
  s.caps[0].disk_free_bytes = 10 * gigabyte;
  const Stage stage = s.planned().stages[0];
  CHECK(stage.experts_in_ram.empty());
  CHECK(stage.experts_on_disk == LayerRange{0, 12});
  CHECK(stage.resident_bytes == stage.budget_bytes);
  check_mentions(s.planned().notes.at(0), {"assumed to read"});

  s.caps[0].disk_free_bytes = 0;
  s.caps[0].has_checkpoint = true;
  CHECK(s.planned().stages[0].paged_bytes == stage.paged_bytes);
}

TEST_CASE("a GPU takes what fits, and spills to the CPU only if the device setting allows") {
  Scenario s;
  s.add(20);
  s.caps[0].devices.push_back(gpu(8));
  const Stage stage = s.planned().stages[0];
  REQUIRE(stage.devices.size() == 2);
  CHECK(stage.devices[0].device == "cuda:0");
  CHECK(stage.devices[0].layers == LayerRange{0, 7});
  CHECK(stage.devices[1].layers == LayerRange{7, 12});
  CHECK(stage.head_device == "cuda:0");

  Node& node = s.cluster.nodes[0];
  node.device = "cuda";
  CHECK(s.refused().available_bytes == 8 * gigabyte);
  node.device = "cpu";
  CHECK(s.planned().stages[0].vram_budget_bytes == 0);
  node.device = "cuda:1+cpu";
  check_refuses([&] { s.outcome(); }, {"n0:1", "cuda:1", "cpu, cuda:0"});
  s.caps[0].devices[1].unusable = "built without CUDA";
  node.device = "cuda+cpu";
  check_refuses([&] { s.outcome(); }, {"n0:1", "cuda:0", "built without CUDA"});
  node.device = "";
  CHECK(s.planned().stages[0].devices[0].device == "cpu");
}

TEST_CASE("a single stage holds a tied table once, or twice if its head is on a GPU") {
  Scenario s;
  s.model.tied_bytes = s.model.head_bytes;
  s.add(20);
  CHECK(s.planned().stages[0].weight_bytes == 12'100 * megabyte);
  s.caps[0].devices.push_back(gpu(20));
  CHECK(s.planned().stages[0].weight_bytes == 12'200 * megabyte);
}

TEST_CASE("a backed node gets a stage that its standby can hold too") {
  Scenario s;
  s.add(20, 2);
  s.add(20, 4);
  s.add_standby(3.5, 1);
  const Plan plan = s.planned();
  REQUIRE(plan.standbys.size() == 1);
  CHECK(cuts(plan) == "n1=0:3 n0=3:12");
  CHECK(plan.standbys[0].stage.layers == LayerRange{0, 3});
  CHECK(plan.standbys[0].backs == Scenario::address(1));

  s.cluster.nodes[2].max_ram = 500 * megabyte;
  check_mentions(s.refused().message, {"standby n2:1", "500 MB"});
}

TEST_CASE("standbys that name no node back the largest stages that they can hold") {
  Scenario s;
  s.add(20).layers = LayerRange{0, 4};
  s.add(20).layers = LayerRange{4, 12};
  for (const double ram : {20, 20, 1}) s.add_standby(ram, std::nullopt);
  const Plan plan = s.planned();
  REQUIRE(plan.standbys.size() == 2);
  CHECK(plan.standbys[0].backs == Scenario::address(1));
  CHECK(plan.standbys[1].backs == Scenario::address(0));
  check_mentions(plan.unused.at(0).reason, {"standby", "too small"});
}

TEST_CASE("a draining node's standby starts in its place") {
  Scenario s;
  s.add(20).role = NodeRole::draining;
  s.caps[0] = {};
  CHECK(s.refused().available_bytes == 0);
  s.add_standby(20, 0);
  CHECK(cuts(s.planned()) == "n1=0:12");
}

TEST_CASE("a slow link outweighs a fast node, and hop_secs is paid on every hop") {
  Scenario s;
  s.add(7);
  s.add(7, 1.2).link_delay_seconds = 0.1;
  s.add(7);
  s.cluster.hop_seconds = 0.002;
  const Plan plan = s.planned();
  CHECK(cuts(plan) == "n0=0:6 n2=6:12");
  CHECK(plan.link_seconds == doctest::Approx(0.006));
  check_mentions(plan.unused.at(0).reason, {"slower", "the hop"});
}

TEST_CASE("a prompt's chunks overlap across stages, and streams share decode steps") {
  Scenario s;
  s.add(20);
  s.cluster.workload.prompt_tokens = 1024;
  const double alone = s.planned().seconds_to_first_token;
  s.add(20);
  CHECK(s.planned().seconds_to_first_token == doctest::Approx(alone * 5 / 8).epsilon(0.05));
  s.cluster.workload.streams = 8;
  const Plan plan = s.planned();
  CHECK(plan.decode_batch > 1);
  CHECK(plan.tokens_per_second > 4 / plan.seconds_per_token);
}

TEST_CASE("a hop with no link is never used, and is named if nothing else would do") {
  Scenario s;
  s.add(7);
  s.add(7);
  s.caps[0].links = {std::nullopt, LinkCaps{}};
  CHECK(cuts(s.planned()) == "n1=0:6 n0=6:12");
  s.caps[1].links = {LinkCaps{}};
  check_mentions(s.refused().message, {"n0:1 cannot reach n1:1"});
  s.caps[0].links[1] = LinkCaps{2, 1e9};
  const Plan plan = s.planned();
  CHECK(plan.bottleneck.is_link);
  CHECK(plan.bottleneck.stage == 0);
  CHECK(plan.bottleneck.share ==
        doctest::Approx(plan.stages[0].hop_seconds / plan.seconds_per_token));
}

TEST_CASE("a large cluster gets its fast nodes, its pins and its standbys, with a small gap") {
  Scenario s;
  for (int i = 0; i < 200; ++i) s.add(4.5, i % 60 == 59 ? 4 : 1);
  Plan plan = s.planned();
  REQUIRE(plan.stages.size() == 3);
  for (const Stage& stage : plan.stages) CHECK(stage.node % 60 == 59);
  CHECK(plan.optimality_gap < 0.05);

  s.cluster.nodes[150].layers = LayerRange{2, 3};
  s.add_standby(4.5, 7);
  s.add_standby(4.5, std::nullopt);
  plan = s.planned();
  check_mentions(cuts(plan), {"n150=2:3", "n7="});
  CHECK(plan.standbys.size() == 2);
  CHECK(plan.optimality_gap < 0.05);
  CHECK(std::get<Retirement>(s.without(150)).moves.size() <= 2);
}

}  // namespace
}  // namespace baton::testing
