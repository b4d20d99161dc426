#include <algorithm>
#include <random>

#include "planner/situation.hpp"
#include "tests/planner/scenario.hpp"

namespace baton::testing {
namespace {

class Dice {
 public:
  explicit Dice(unsigned seed) : engine_(seed) {}
  int from(int low, int high) { return low + static_cast<int>(engine_() % (high - low + 1)); }
  double between(double low, double high) { return low + (high - low) * from(0, 1000) / 1000; }
  bool one_in(int chances) { return from(1, chances) == 1; }

 private:
  std::mt19937 engine_;
};

ModelCost random_model(Dice& dice) {
  ModelCost model = uniform_model(dice.from(1, 6));
  const bool routed = dice.one_in(2);
  for (LayerCost& layer : model.layers) {
    layer.dense_bytes = dice.from(100, 1000) * megabyte;
    layer.dense_flops = layer.dense_bytes * dice.between(0.5, 4);
    layer.expert_bytes = routed && !dice.one_in(4) ? dice.from(200, 2000) * megabyte : 0;
    layer.expert_flops = layer.expert_bytes * layer.active_fraction * dice.between(0.5, 4);
    layer.cache.key_width = dice.from(0, 8192);
  }
  model.embedding_bytes = model.head_bytes = dice.from(0, 800) * megabyte;
  model.tied_bytes = dice.one_in(2) ? model.head_bytes : 0;
  return model;
}

void add_random_node(Scenario& scenario, Dice& dice) {
  Node& node = scenario.add(dice.between(0.3, 5), dice.between(0.5, 4));
  if (dice.one_in(2)) node.link_delay_seconds = dice.between(0, 0.03);
  if (dice.one_in(2)) node.link_bytes_per_second = dice.between(1e5, 1e7);
  NodeCaps& caps = scenario.caps.back();
  caps.disk_free_bytes = dice.from(0, 4) * gigabyte;
  caps.disk_bytes_per_second = dice.between(1e8, 3e9);
  if (dice.one_in(2)) {
    caps.devices.push_back(gpu(dice.between(0.2, 4), dice.between(5, 30)));
    caps.devices.back().shares_ram = dice.one_in(3);
    if (dice.one_in(4)) node.device = "cuda";
  }
}

Scenario random_scenario(unsigned seed) {
  Dice dice(seed);
  Scenario scenario{.model = random_model(dice)};
  scenario.cluster.workload.streams = dice.from(1, 4);
  scenario.cluster.workload.prompt_tokens = dice.from(1, 600);
  const int nodes = dice.from(1, 4);
  for (int i = 0; i < nodes; ++i) add_random_node(scenario, dice);
  const int layers = scenario.model.layer_count();
  if (nodes > 2 && dice.one_in(4)) {
    const int begin = dice.from(0, layers - 1);
    scenario.cluster.nodes[0].layers = LayerRange{begin, dice.from(begin + 1, layers)};
  } else if (dice.one_in(4)) {
    scenario.add_standby(dice.between(0.5, 4), dice.from(0, nodes - 1));
  }
  return scenario;
}

using Split = std::vector<std::pair<std::size_t, LayerRange>>;

// What the objective minimises, or `impossible` if the split breaks a rule.
double value_of(const Situation& situation, const Split& split, Objective objective) {
  for (const std::size_t node : situation.candidates) {
    const bool used = std::ranges::count(split, node, &Split::value_type::first) > 0;
    if (!used && situation.needs_stage(node)) return impossible;
  }
  Timing path = situation.links.to_coordinator(split.front().first) +
                situation.links.to_coordinator(split.back().first);
  double slowest = 0;
  double fullest = 0;
  for (std::size_t i = 0; i < split.size(); ++i) {
    const auto [node, layers] = split[i];
    const auto layout = situation.stages[node]->best_layout(layers);
    if (!layout || situation.cluster.nodes[node].layers.value_or(layers) != layers)
      return impossible;
    for (const std::size_t standby : situation.backed_by[node]) {
      if (!situation.stages[standby]->best_layout(layers)) return impossible;
    }
    const Timing time = situation.stages[node]->time(*layout);
    path += time;
    if (i > 0) path += situation.links.between(split[i - 1].first, node);
    slowest = std::max(slowest, time.request(situation.workload));
    fullest = std::max(fullest, situation.stages[node]->fill(*layout));
  }
  const double latency = path.request(situation.workload);
  if (objective == Objective::latency) return latency;
  if (objective == Objective::memory) return fullest;
  return std::max(slowest, latency / situation.workload.streams);
}

double best_of_all_splits(const Situation& situation, Objective objective, Split& split) {
  const int begin = split.empty() ? 0 : split.back().second.end;
  if (begin == situation.model.layer_count()) return value_of(situation, split, objective);
  double best = impossible;
  for (const std::size_t node : situation.candidates) {
    if (std::ranges::count(split, node, &Split::value_type::first) > 0) continue;
    for (int end = begin + 1; end <= situation.model.layer_count(); ++end) {
      split.emplace_back(node, LayerRange{begin, end});
      best = std::min(best, best_of_all_splits(situation, objective, split));
      split.pop_back();
    }
  }
  return best;
}

void check_within_budgets(const Plan& plan, int layers) {
  int covered = 0;
  for (const Stage& stage : plan.stages) {
    CHECK(stage.layers.begin == std::exchange(covered, stage.layers.end));
    CHECK(stage.vram_bytes <= stage.vram_budget_bytes);
    CHECK(stage.resident_bytes - stage.vram_bytes <= stage.budget_bytes - stage.vram_budget_bytes);
    CHECK(stage.resident_bytes > stage.weight_bytes - stage.paged_bytes + stage.cache_bytes);
  }
  CHECK(covered == layers);
}

TEST_CASE("each objective's plan equals exhaustive search's, and exists whenever that does") {
  int fitting = 0;
  int several_stages = 0;
  for (unsigned seed = 0; seed < 3000; ++seed) {
    CAPTURE(seed);
    Scenario s = random_scenario(seed);
    const auto objective = static_cast<Objective>(seed % 3);
    s.cluster.optimize = objective;
    const Situation situation(s.cluster, s.caps, s.model, s.cluster.workload);
    Split split;
    const double best = best_of_all_splits(situation, objective, split);
    if (best == impossible) {
      const NoFit no_fit = s.refused();
      REQUIRE(no_fit.needed_bytes > no_fit.available_bytes);
      continue;
    }
    const Plan plan = s.planned();
    for (const Stage& stage : plan.stages) split.emplace_back(stage.node, stage.layers);
    REQUIRE(value_of(situation, split, objective) == doctest::Approx(best).epsilon(1e-12));
    check_within_budgets(plan, s.model.layer_count());
    ++fitting;
    several_stages += plan.stages.size() > 1 ? 1 : 0;
  }
  CHECK(fitting > 1500);
  CHECK(fitting < 2900);
  CHECK(several_stages > 700);
}

TEST_CASE("the balancing policies find a plan whenever auto does, within the budgets") {
  for (unsigned seed = 0; seed < 1000; ++seed) {
    CAPTURE(seed);
    Scenario s = random_scenario(seed);
    const bool fits = std::holds_alternative<Plan>(s.outcome());
    s.cluster.policy = seed % 2 == 0 ? Policy::ram_balanced : Policy::throughput;
    REQUIRE(std::holds_alternative<Plan>(s.outcome()) == fits);
    if (fits) check_within_budgets(s.planned(), s.model.layer_count());
  }
}

}  // namespace
}  // namespace baton::testing
