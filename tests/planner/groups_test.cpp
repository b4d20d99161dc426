#include <nlohmann/json.hpp>

#include <random>

#include "planner/host.hpp"
#include "planner/report.hpp"
#include "planner/succession.hpp"
#include "tests/planner/scenario.hpp"
#include "tests/support/mentions.hpp"

namespace baton::testing {
namespace {

constexpr LinkCaps fast{20e-6, 2e9};
constexpr LinkCaps slow{0.03, 30e6};

// Nodes with these gigabytes and speeds, and measured links.
Scenario nodes_on(LinkCaps link, const std::vector<std::pair<double, double>>& nodes) {
  Scenario s{divisible(uniform_model(12))};
  for (const auto& [ram, speed] : nodes) s.add(ram, speed);
  for (NodeCaps& caps : s.caps) caps.links.assign(nodes.size(), link);
  return s;
}

Scenario with_phases(Scenario s, const std::vector<Phase>& phases) {
  for (std::size_t node = 0; node < phases.size(); ++node)
    s.cluster.nodes[node].phase = phases[node];
  return s;
}

std::string prefill_cuts(const Plan& plan) { return cuts({plan.prefill.stages}); }

}  // namespace

TEST_CASE("shares cover the units once, in order, and leave no member without any") {
  std::mt19937 random(1);
  for (int trial = 0; trial < 2000; ++trial) {
    Share share{std::vector<int>(2 + random() % 7)};
    for (int& weight : share.weights) weight = 1 + static_cast<int>(random() % Share::most_weight);
    const auto units = static_cast<std::int64_t>(share.members() + random() % 300);
    std::int64_t end = 0;
    for (; share.member < share.members(); ++share.member) {
      const UnitRange own = share.of(units);
      REQUIRE((own.begin == end && own.size() > 0));
      REQUIRE(std::abs(own.size() - share.fraction() * units) <= share.members());
      end = own.end;
    }
    REQUIRE(end == units);
  }
  CHECK(Share{{1, 1, 1}, 2}.of(2) == UnitRange{0, 2});
}

TEST_CASE("the planner forms a group on a fast link, and not on a slow or an unknown one") {
  Scenario s = nodes_on(fast, {{8, 1}, {8, 1}});
  const Plan grouped = s.planned();
  CHECK(cuts(grouped) == "n0=0:12+n1=0:12");
  CHECK((grouped.world_size() == 1 && grouped.stages[1].rank == 0));
  CHECK(nodes_on(slow, {{8, 1}, {8, 1}}).planned().world_size() == 2);

  s.cluster.forms_groups = false;
  CHECK(s.planned().world_size() == 2);
  CHECK(grouped.seconds_per_token < 0.6 * s.planned().seconds_per_token);

  s.cluster.forms_groups = true;
  for (NodeCaps& caps : s.caps) caps.links.clear();
  CHECK(s.planned().world_size() == 2);
}

TEST_CASE("workers that take a machine's speed from each other form no group") {
  Scenario s = nodes_on(fast, {{30, 1}, {30, 1}});
  for (NodeCaps& caps : s.caps) caps.machine = "one";
  CHECK(s.planned().stages[0].share.members() == 2);
  for (NodeCaps& caps : s.caps) caps.speed_in_company = 0.5;
  CHECK(s.planned().stages[0].share.is_whole());
}

TEST_CASE("shares follow speed, and give way to memory") {
  const auto shares = [](double fast_ram) {
    Scenario s = nodes_on(fast, {{fast_ram, 3}, {20, 1}});
    for (Node& node : s.cluster.nodes) node.group = "g";
    const Plan plan = s.planned();
    for (const Stage& member : plan.stages) CHECK(member.resident_bytes <= member.budget_bytes);
    return plan.stages[0].share.of(12).size();
  };
  CHECK(shares(20) == 9);
  CHECK(shares(6) == 5);
}

TEST_CASE("groups and pipeline stages mix, and the JSON shows a group as one stage") {
  Scenario s = nodes_on(slow, {{4, 1}, {4, 1}, {8, 1}});
  s.caps[0].links[1] = s.caps[1].links[0] = fast;
  const Plan plan = s.planned();
  REQUIRE((plan.world_size() == 2 && plan.stages.size() == 3));
  const auto stages = nlohmann::json::parse(plan_json(s.model, s.cluster.workload, plan))["stages"];
  REQUIRE(stages.size() == 2);
  const auto& group = stages[stages[0].contains("members") ? 0 : 1];
  CHECK(group["weight_bytes"] == group["members"][0]["weight_bytes"].get<Bytes>() +
                                     group["members"][1]["weight_bytes"].get<Bytes>());
  check_mentions(plan_table(plan), {"member 2 of 2", "in 2 stages"});
}

TEST_CASE("a layer that fits no node alone is shared, whatever that costs") {
  Scenario s = nodes_on(slow, {{0.9, 1}, {0.9, 1}});
  s.model.layers.resize(1);
  CHECK(cuts(s.planned()) == "n0=0:1+n1=0:1");
}

TEST_CASE("a named group is kept on any link, says what stays whole, and needs all of its links") {
  Scenario s = nodes_on(slow, {{20, 1}, {20, 1}, {20, 9}});
  s.cluster.nodes[0].group = s.cluster.nodes[1].group = "g";
  for (LayerCost& layer : s.model.layers) layer.parts[0] = {};
  const Plan plan = s.planned();
  CHECK(stage_of(plan, 1)->share.members() == 2);
  check_mentions(plan.notes.at(0), {"attention of 1 layer", "whole"});
  s.caps[1].links[0] = LinkCaps{};
  check_mentions(s.refused().message, {"n1:1 cannot reach n0:1"});
}

TEST_CASE("a member's standby takes its share, and without one the rest divide the layers again") {
  Scenario s = nodes_on(fast, {{9, 1}, {9, 1}, {9, 1}});
  for (Node& node : s.cluster.nodes) node.group = "g";
  const auto smaller = std::get<Retirement>(s.without(0));
  CHECK(cuts(smaller.plan) == "n1=0:12+n2=0:12");
  CHECK(smaller.moves.size() == 2);

  s.add_standby(9, 1);
  const auto relieved = std::get<Retirement>(s.without(1));
  CHECK(cuts(relieved.plan) == "n0=0:12+n3=0:12+n2=0:12");
  CHECK(relieved.plan.stages[1].share.member == 1);
  CHECK(relieved.moves.empty());
}

TEST_CASE("each pool has its own cuts and pins, and both share their machine's memory") {
  using enum Phase;
  Scenario s = with_phases(nodes_on(slow, {{9, 1}, {9, 1}, {9, 1}, {9, 1}}),
                           {prefill, prefill, decode, unset});
  s.cluster.nodes[0].layers = {0, 5};
  s.cluster.nodes[2].layers = {0, 7};
  const Plan plan = s.planned();
  CHECK(cuts(plan) == "n2=0:7 n3=7:12");
  CHECK(prefill_cuts(plan) == "n0=0:5 n1=5:12");
  CHECK(plan.unused.empty());
  check_mentions(plan_table(plan), {"prefill  1", "Prefill pool"});

  s = with_phases(nodes_on(fast, {{30, 1}, {30, 1}}), {prefill, decode});
  for (NodeCaps& caps : s.caps) caps.machine = "one";
  CHECK(s.planned().stages[0].budget_bytes == 15 * gigabyte);
}

TEST_CASE("the faster the prefill pool, the shorter the prompts that go to it") {
  const auto least_tokens = [](double speed) {
    return with_phases(nodes_on(fast, {{20, speed}, {20, 1}}), {Phase::prefill, Phase::decode})
        .planned()
        .prefill.least_tokens;
  };
  CHECK(least_tokens(10) < least_tokens(1));
}

TEST_CASE("a pool that cannot run leaves both phases to the rest, until its nodes are back") {
  using enum Phase;
  const Scenario s =
      with_phases(nodes_on(slow, {{20, 1}, {9, 1}, {9, 1}}), {prefill, decode, decode});
  const Succession succession{s.cluster, s.caps, s.model, s.cluster.workload};
  const Plan pooled = s.planned();

  const auto merged = std::get<Plan>(succession.replan(pooled, {{true, true, false}}));
  CHECK((stage_of(merged, 0) != nullptr && merged.prefill.stages.empty()));
  CHECK(cuts(succession.improvement(merged, {{true, true, true}}).value()) == cuts(pooled));

  Plan plan = pooled;
  CHECK(succession.staff_prefill(plan, {{false, true, true}}));
  CHECK((plan.prefill.stages.empty() && cuts(plan) == cuts(pooled)));
  CHECK(succession.staff_prefill(plan, {{true, true, true}}));
  CHECK(prefill_cuts(plan) == "n0=0:12");
  CHECK_FALSE(succession.staff_prefill(plan, {{true, true, true}}));
}

TEST_CASE("a latecomer's phase may move a pinned node to the other pool, which frees its pin") {
  using enum Phase;
  Scenario s = with_phases(nodes_on(slow, {{20, 1}, {20, 1}, {20, 1}}), {decode});
  s.cluster.nodes[0].layers = s.cluster.nodes[1].layers = {0, 12};
  Succession succession{s.cluster, s.caps, s.model, s.cluster.workload};
  auto plan = std::get<Plan>(succession.replan({}, {{true, true, false}}));
  REQUIRE(prefill_cuts(plan) == "n1=0:12");

  s.caps[2].phase = prefill;
  succession.learn(2, s.caps[2]);
  CHECK(succession.staff_prefill(plan, {{true, true, true}}));
  CHECK((cuts(plan) == "n0=0:12" && prefill_cuts(plan) == "n2=0:12"));
}

TEST_CASE("a standby that has taken over stays in the decode pool") {
  using enum Phase;
  Scenario s = with_phases(nodes_on(slow, {{20, 1}, {9, 1}, {9, 1}}), {unset, decode, decode});
  s.add_standby(20, 1);
  const Succession succession{s.cluster, s.caps, s.model, s.cluster.workload};
  Plan before = s.planned();
  before.stages[0].node = 3;
  const auto plan = std::get<Plan>(succession.replan(before, {{true, false, false, true}}));
  CHECK((cuts(plan) == "n3=0:12" && prefill_cuts(plan) == "n0=0:12"));
}

TEST_CASE("GPUs that NCCL may join keep memory free for it") {
  Scenario s;
  for (const char* name : {"cuda:0", "cuda:1"}) {
    s.add(20).device = name;
    s.caps.back().devices.emplace_back(gpu(8)).name = name;
  }
  CHECK(hosts_of(s.cluster, s.caps)[0].gpus[0].budget == 8 * gigabyte);
  s.cluster.nccl_between_machines = true;
  CHECK(hosts_of(s.cluster, s.caps)[0].gpus[0].budget < 8 * gigabyte);
}

TEST_CASE("one card is counted once, whichever back ends and nodes reach it") {
  Scenario s;
  for (const char* devices : {"cuda:0+vulkan:0+cpu", "vulkan:0+cpu"}) {
    s.add(20).device = devices;
    s.caps.back().machine = "one";
    for (const char* name : {"cuda:0", "vulkan:0"}) {
      DeviceCaps& card = s.caps.back().devices.emplace_back(gpu(8));
      card.name = name;
      card.bus_id = "0000:01:00.0";
    }
  }
  for (const Host& host : hosts_of(s.cluster, s.caps))
    CHECK((host.gpus.size() == 1 && host.gpus[0].budget == 4 * gigabyte));
}

}  // namespace baton::testing
