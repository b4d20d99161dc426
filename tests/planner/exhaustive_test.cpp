#include <algorithm>
#include <cmath>
#include <functional>
#include <random>

#include "planner/objective.hpp"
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

ModelCost random_model(Dice& dice, int most_layers) {
  ModelCost model = uniform_model(dice.from(1, most_layers));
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

// Directed links, a few of them missing, and often in two distant zones.
void add_random_links(Scenario& scenario, Dice& dice) {
  const double between_zones = dice.one_in(2) ? 0.05 : 0;
  for (std::size_t from = 0; from < scenario.caps.size(); ++from) {
    for (std::size_t to = 0; to < scenario.caps.size(); ++to) {
      scenario.caps[from].links.emplace_back(
          LinkCaps{dice.between(0, 0.005) + (from + to) % 2 * between_zones,
                   dice.one_in(10) ? 0 : std::pow(10, dice.between(4.5, 8))});
    }
  }
}

Scenario random_scenario(unsigned seed, int most_nodes = 4, int most_layers = 6) {
  Dice dice(seed);
  Scenario scenario{.model = random_model(dice, most_layers)};
  scenario.cluster.optimize = static_cast<Objective>(seed % 3);
  Workload& workload = scenario.cluster.workload;
  workload.streams = dice.from(1, 4);
  workload.prompt_tokens = dice.from(1, 1500);
  workload.reply_tokens = dice.from(0, 300);
  const int nodes = dice.from(1, most_nodes);
  for (int i = 0; i < nodes; ++i) add_random_node(scenario, dice);
  const int layers = scenario.model.layer_count();
  if (nodes > 2 && dice.one_in(4)) {
    const int begin = dice.from(0, layers - 1);
    scenario.cluster.nodes[0].layers = LayerRange{begin, dice.from(begin + 1, layers)};
  } else if (dice.one_in(4)) {
    scenario.add_standby(dice.between(0.5, 4), dice.from(0, nodes - 1));
  }
  if (!dice.one_in(4)) add_random_links(scenario, dice);
  return scenario;
}

// What the objective minimises, written out from docs/search.md, or `impossible` if the split
// breaks a rule.
double judged(const Situation& situation, const Split& split) {
  for (const std::size_t node : situation.candidates) {
    const bool used = std::ranges::contains(split, node, &Route::Leg::candidate);
    if (!used && situation.needs_stage(node)) return impossible;
  }
  const Links& links = situation.links;
  double delays = links.to_coordinator(split.front().candidate).decode +
                  links.to_coordinator(split.back().candidate).decode;
  std::vector<Timing> parts;
  double fullest = 0;
  for (std::size_t i = 0; i < split.size(); ++i) {
    const auto [node, layers] = split[i];
    const auto layout = situation.stages[node]->best_layout(layers);
    if (!layout || situation.cluster.nodes[node].layers.value_or(layers) != layers)
      return impossible;
    for (const std::size_t standby : situation.backed_by[node]) {
      if (!situation.stages[standby]->best_layout(layers)) return impossible;
    }
    parts.push_back(situation.stages[node]->time(*layout));
    fullest = std::max(fullest, situation.stages[node]->fill(*layout));
    if (i == 0) continue;
    if (links.link(split[i - 1].candidate, node).bytes_per_second == 0) return impossible;
    parts.push_back(links.busy_between(split[i - 1].candidate, node));
    delays += links.link(split[i - 1].candidate, node).delay_seconds;
  }
  if (situation.cluster.optimize == Objective::memory) return fullest;

  const Workload& work = situation.workload;
  const double chunks = work.prompt_steps();
  const double steps = work.reply_tokens * std::ceil(1.0 * work.streams / work.decode_batch);
  const int prompts = situation.cluster.optimize == Objective::throughput ? work.streams : 1;
  double alone = delays * (1 + work.reply_tokens) +
                 (prompts - 1 / chunks) * std::ranges::max(parts, {}, &Timing::prefill).prefill;
  double busiest = 0;
  for (const Timing& part : parts) {
    alone += part.prefill / chunks + work.reply_tokens * part.decode;
    busiest = std::max(busiest, prompts * part.prefill + steps * part.decode);
  }
  return std::max(alone, busiest);
}

using Visit = std::function<void(const Split&, double value)>;

void visit_splits(const Situation& situation, Split& split, const Visit& visit) {
  const int begin = split.empty() ? 0 : split.back().layers.end;
  if (begin == situation.model.layer_count()) return visit(split, judged(situation, split));
  for (const std::size_t node : situation.candidates) {
    if (std::ranges::contains(split, node, &Route::Leg::candidate)) continue;
    for (int end = begin + 1; end <= situation.model.layer_count(); ++end) {
      if (!situation.stages[node]->best_layout({begin, end})) continue;
      split.push_back({node, {begin, end}});
      visit_splits(situation, split, visit);
      split.pop_back();
    }
  }
}

// Every choice of nodes, order, cuts and decode batch.
void visit_plans(const Scenario& s, const Visit& visit) {
  for (const int batch : decode_batches(s.cluster.workload)) {
    if (s.cluster.optimize == Objective::memory && batch > 1) continue;
    const Workload workload = batched(s.cluster.workload, batch);
    Split split;
    visit_splits(Situation(s.cluster, s.caps, s.model, workload), split, visit);
  }
}

double best_value(const Scenario& s) {
  double best = impossible;
  visit_plans(s, [&](const Split&, double value) { best = std::min(best, value); });
  return best;
}

double judged(const Scenario& s, const Plan& plan) {
  const Workload workload =
      batched(s.cluster.workload, s.cluster.optimize == Objective::memory ? 1 : plan.decode_batch);
  return judged(Situation(s.cluster, s.caps, s.model, workload), split_of(plan));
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
  int batching = 0;
  for (unsigned seed = 0; seed < 9000; ++seed) {
    CAPTURE(seed);
    const Scenario s = random_scenario(seed);
    const double best = best_value(s);
    if (best == impossible) {
      const NoFit no_fit = s.refused();
      REQUIRE((no_fit.needed_bytes > no_fit.available_bytes ||
               no_fit.message.contains("cannot reach")));
      continue;
    }
    const Plan plan = s.planned();
    REQUIRE(judged(s, plan) == doctest::Approx(best).epsilon(1e-8));
    REQUIRE(plan.optimality_gap == 0);
    check_within_budgets(plan, s.model.layer_count());
    if (s.cluster.workload.streams == 1 && s.cluster.optimize != Objective::memory) {
      REQUIRE(plan.seconds_to_first_token +
                  s.cluster.workload.reply_tokens * plan.seconds_per_token ==
              doctest::Approx(best));
    }
    ++fitting;
    several_stages += plan.stages.size() > 1 ? 1 : 0;
    batching += plan.decode_batch > 1 ? 1 : 0;
  }
  CHECK(fitting > 4500);
  CHECK(fitting < 8700);
  CHECK(several_stages > 2000);
  CHECK(batching > 1000);
}

TEST_CASE("the search for large clusters never bounds above the optimum, and seldom misses it") {
  int fitting = 0;
  int found = 0;
  int near = 0;
  for (unsigned seed = 0; seed < 2000; ++seed) {
    CAPTURE(seed);
    const Scenario s = random_scenario(seed, 8, 14);
    const Situation situation(s.cluster, s.caps, s.model, s.cluster.workload);
    RouteProblem problem = Scorer(situation, *s.cluster.optimize).problem(situation.candidates);
    REQUIRE(problem.order == Order::any);
    const double best = best_route(problem).bound;
    problem.order = Order::guided;
    const RouteResult guided = best_route(problem);
    REQUIRE(guided.bound <= best * (1 + 1e-9));
    fitting += best != impossible ? 1 : 0;
    if (!guided.route) continue;
    const double value = judged(situation, guided.route->legs);
    REQUIRE(value == doctest::Approx(value_of(guided.route->score, problem.goal)));
    ++found;
    near += value <= 1.05 * best ? 1 : 0;
  }
  CHECK(fitting > 1000);
  CHECK(found == fitting);
  CHECK(near > 0.95 * fitting);
}

TEST_CASE("a retirement loads the fewest bytes of all plans within 5% of the best") {
  int cheaper_than_best = 0;
  for (unsigned seed = 0; seed < 3000; ++seed) {
    CAPTURE(seed);
    Scenario s = random_scenario(seed, 5);
    if (!std::holds_alternative<Plan>(s.outcome()) || !s.planned().standbys.empty()) continue;
    const Plan before = s.planned();
    const auto outcome = s.without(before.stages[seed % before.stages.size()].node);
    const auto* after = std::get_if<Retirement>(&outcome);
    if (after == nullptr) continue;
    s.cluster = after->cluster;
    const double best = best_value(s);
    Bytes fewest = std::numeric_limits<Bytes>::max();
    visit_plans(s, [&](const Split& split, double value) {
      if (value > 1.05 * best) return;
      Bytes bytes = 0;
      for (const auto& [node, layers] : split) {
        const auto old = std::ranges::find(before.stages, node, &Stage::node);
        for (int layer = layers.begin; layer < layers.end; ++layer) {
          if (old == before.stages.end() || !old->layers.contains(layer))
            bytes += s.model.weight_bytes({layer, layer + 1});
        }
        // A lone stage's two ends share a tied table.
        const bool had_both = old != before.stages.end() && old->layers == layers;
        if (split.size() == 1 && layers.size() > 1 && !had_both) bytes -= s.model.tied_bytes;
      }
      fewest = std::min(fewest, bytes);
    });
    Bytes moved = 0;
    for (const Move& move : after->moves) moved += move.bytes;
    CAPTURE(cuts(before));
    CAPTURE(cuts(after->plan));
    REQUIRE(moved == fewest);
    REQUIRE(judged(s, after->plan) <= 1.05 * best);
    cheaper_than_best += after->plan.optimality_gap > 0 ? 1 : 0;
  }
  CHECK(cheaper_than_best > 10);
}

TEST_CASE("a standby that names no node backs the stage whose loss leaves the worst plan") {
  int choices = 0;
  for (unsigned seed = 0; seed < 1500; ++seed) {
    CAPTURE(seed);
    Scenario s = random_scenario(seed);
    s.cluster.workload.streams = 1;
    for (NodeCaps& caps : s.caps) caps.links.clear();
    if (s.cluster.nodes[0].layers || s.cluster.nodes.back().standby_for ||
        best_value(s) == impossible)
      continue;
    s.add_standby(100, std::nullopt);
    const Plan plan = s.planned();
    const auto loss = [&](const Address& address) {
      Scenario rest = s;
      rest.cluster.nodes[s.cluster.index_of(address)].role = NodeRole::draining;
      return best_value(rest);
    };
    const double backed = loss(plan.standbys.at(0).backs);
    for (const Stage& stage : plan.stages) REQUIRE(loss(stage.address) <= backed * (1 + 1e-8));
    choices += plan.stages.size() > 1 ? 1 : 0;
  }
  CHECK(choices > 200);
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
