#include "planner/succession.hpp"

#include <random>

#include "tests/planner/scenario.hpp"

namespace baton::testing {
namespace {

Succession succession_of(const Scenario& made) {
  return {made.cluster, made.caps, made.model, made.cluster.workload};
}

// Two pinned stages, each with a standby.
Scenario doubled() {
  Scenario made;
  made.add(8).layers = {0, 6};
  made.add(8).layers = {6, 12};
  made.add_standby(8, 0);
  made.add_standby(8, 1);
  return made;
}

}  // namespace

TEST_CASE("standbys mend a plan with the fewest changes, around cut links too") {
  const Plan before = doubled().planned();
  CHECK(cuts(*relieved(before, {{true, true, true, true}})) == "n0=0:6 n1=6:12");
  CHECK(cuts(*relieved(before, {{false, true, true, true}})) == "n2=0:6 n1=6:12");
  CHECK(cuts(*relieved(before, {{false, true, true, true}, {{1, 2}}})) == "n2=0:6 n3=6:12");
  CHECK(!relieved(before, {{false, true, false, true}}));
  const Plan after = *relieved(before, {{true, false, true, true}});
  CHECK(standby_of(after, 1)->backs == Scenario::address(3));
}

TEST_CASE("another stage's standby is put to work if the model fits no other way") {
  const Scenario made = doubled();
  const auto after = succession_of(made).replan(made.planned(), {{false, true, false, true}});
  CHECK(std::get<Plan>(after).stages.size() == 2);
  const auto alone = succession_of(made).replan(made.planned(), {{false, true, false, false}});
  CHECK(std::get<NoFit>(alone).needed_bytes > std::get<NoFit>(alone).available_bytes);
}

TEST_CASE("a returning node gets layers only for a clear gain, and else stands by") {
  for (const double speed : {1.05, 2.0}) {
    Scenario made;
    made.add(16);
    made.add(16, speed);
    const Succession succession = succession_of(made);
    Plan now = std::get<Plan>(succession.replan({}, {{true, false}}));
    CHECK(succession.improvement(now, {{true, true}}).has_value() == (speed > 1.5));
    CHECK(succession.seat(now, 1, {{true, true}}));
    CHECK(now.standbys.at(0).backs == Scenario::address(0));
  }
}

TEST_CASE("a move for the better is never followed by another") {
  std::mt19937 random(3);
  int moves = 0;
  for (int trial = 0; trial < 200; ++trial) {
    Scenario made;
    made.cluster.workload.streams = 1 + static_cast<int>(random() % 4);
    Availability some;
    for (int node = 0; node < 4; ++node) {
      made.add(4 + random() % 12, 1 + random() % 4);
      some.usable.push_back(random() % 3 > 0);
    }
    const Succession succession = succession_of(made);
    const auto start = succession.replan({}, some);
    if (!std::holds_alternative<Plan>(start)) continue;
    const Availability all{std::vector(4, true)};
    const std::optional<Plan> better = succession.improvement(std::get<Plan>(start), all);
    moves += better ? 1 : 0;
    CHECK(!(better && succession.improvement(*better, all)));
  }
  CHECK(moves > 20);
}

TEST_CASE("a node loads beside its running stage only with room for the layers of both") {
  const Succession succession = succession_of(doubled());
  const auto stage = [](LayerRange layers) {
    return Stage{.layers = layers,
                 .resident_bytes = layers.size() * gigabyte + 200 * megabyte,
                 .budget_bytes = 8 * gigabyte};
  };
  CHECK(succession.fits_beside(stage({2, 6}), stage({2, 9})));
  CHECK(!succession.fits_beside(stage({2, 6}), stage({4, 10})));
}

}  // namespace baton::testing
