#include "tests/planner/scenario.hpp"
#include "tests/support/mentions.hpp"

namespace baton::testing {
namespace {

Scenario three_even_stages() {
  Scenario s;
  s.cluster.policy = Policy::ram_balanced;
  for (int i = 0; i < 3; ++i) s.add(8);
  return s;
}

TEST_CASE("retiring a backed node promotes its standby and moves nothing") {
  Scenario s = three_even_stages();
  s.add_standby(8, 1);
  s.add_standby(8, 1);
  s.caps[3].devices[0] = cpu(0.5);
  const auto first = std::get<Retirement>(s.without(1));
  CHECK(cuts(first.plan) == "n0=0:4 n3=4:8 n2=8:12");
  CHECK(first.plan.stages[1].rank == 1);
  CHECK(first.promoted == Scenario::address(3));
  CHECK(first.moves.empty());
  CHECK(first.plan.seconds_per_token > s.planned().seconds_per_token);

  const auto second = std::get<Retirement>(
      retire(first.cluster, s.caps, s.model, s.cluster.workload, first.plan, Scenario::address(3)));
  CHECK(cuts(second.plan) == "n0=0:4 n4=4:8 n2=8:12");
  CHECK(second.plan.standbys.empty());
  CHECK(second.plan.unused.size() == 2);
}

TEST_CASE("without a standby the rest are planned again, and the moves are what each lacks") {
  const auto after = std::get<Retirement>(three_even_stages().without(0));
  CHECK(cuts(after.plan) == "n1=0:6 n2=6:12");
  REQUIRE(after.moves.size() == 2);
  CHECK(after.moves[0].to == Scenario::address(1));
  CHECK(after.moves[0].from == Scenario::address(0));
  CHECK(after.moves[0].layers == LayerRange{0, 4});
  CHECK(after.moves[0].bytes == 4100 * megabyte);
  CHECK(after.moves[1].from == Scenario::address(1));
  CHECK(after.moves[1].layers == LayerRange{6, 8});
}

TEST_CASE("manual ranges give way when a retirement leaves a gap") {
  Scenario s = three_even_stages();
  s.cluster.policy = Policy::manual;
  for (int i = 0; i < 3; ++i) s.cluster.nodes[i].layers = LayerRange{4 * i, 4 * i + 4};
  const auto after = std::get<Retirement>(s.without(1));
  CHECK(after.plan.stages.size() == 2);
  check_mentions(after.plan.notes.at(0), {"set aside"});
}

TEST_CASE("retiring a standby or an unused node leaves the stages alone") {
  Scenario s;
  s.add(20);
  s.add(20, 0.5);
  s.add_standby(20, 0);
  for (const std::size_t node : {1, 2}) {
    const auto after = std::get<Retirement>(s.without(node));
    CHECK(cuts(after.plan) == "n0=0:12");
    CHECK(after.moves.empty());
    CHECK(after.plan.standbys.size() == (node == 1 ? 1 : 0));
    CHECK(after.plan.unused.back().reason == "retired");
  }
}

TEST_CASE("a retirement that the rest cannot absorb is refused, as is an unknown address") {
  Scenario s;
  s.add(8);
  s.add(8);
  check_mentions(std::get<NoFit>(s.without(1)).message, {"without n1:1", "8.00 GB"});
  check_refuses([&] { s.without(7); }, {"n7:1", "n0:1, n1:1"});
}

}  // namespace
}  // namespace baton::testing
