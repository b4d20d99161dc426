// Compares baton's plans with other planners' splits, or times the search. See docs/search.md.

#include <array>
#include <chrono>
#include <cmath>

#include "bench/planner/baselines.hpp"
#include "planner/retirement.hpp"

namespace baton::bench {
namespace {

struct Aim {
  const char* name;
  Objective objective;
  int streams;
};

constexpr Aim latency{"latency", Objective::latency, 1};
constexpr Aim throughput{"throughput", Objective::throughput, 8};
constexpr Aim memory{"memory", Objective::memory, 1};
constexpr std::array rivals{"proportional", "exo", "even", "rlx auto"};

std::optional<Plan> planned(Case& of, const Aim& aim) {
  of.cluster.optimize = aim.objective;
  of.cluster.workload.streams = aim.streams;
  auto result = plan(of.cluster, of.caps, of.model, of.cluster.workload);
  if (auto* found = std::get_if<Plan>(&result)) return std::move(*found);
  return std::nullopt;
}

// The one evaluator. Every split gets baton's layout within each node, and its best decode batch.
double evaluate(const Case& of, const Split& split) {
  double best = impossible;
  for (const int batch : decode_batches(of.cluster.workload)) {
    const Workload workload = batched(of.cluster.workload, batch);
    const Situation situation(of.cluster, of.caps, of.model, workload);
    best = std::min(best, Scorer(situation, *of.cluster.optimize).value(split));
  }
  return best;
}

// Each rival's value over baton's: infinite where it overfills a node, and empty where it refuses.
std::vector<std::optional<double>> ratios(const Case& of, const Plan& plan) {
  const double ours = evaluate(of, split_of(plan));
  std::vector<std::optional<double>> all;
  for (const Split& split : {proportional_split(of), exo_split(of), even_split(of),
                             rlx_split(of, *of.cluster.optimize)}) {
    all.push_back(split.empty() ? std::nullopt : std::optional(evaluate(of, split) / ours));
  }
  return all;
}

void compare_published() {
  fmt::print("| Cluster | Objective | Gap | Proportional | exo | Even | rlx auto |\n");
  for (Case& of : published_cases()) {
    for (const Aim& aim : {latency, throughput}) {
      fmt::print("| {} | {} |", of.name, aim.name);
      const std::optional<Plan> plan = planned(of, aim);
      if (!plan) {
        fmt::print(" no fit | | | | |\n");
        continue;
      }
      fmt::print(" {:.1f}% |", 100 * plan->optimality_gap);
      for (const std::optional<double> ratio : ratios(of, *plan)) {
        fmt::print(" {} |", !ratio                 ? "refuses"
                            : *ratio == impossible ? "overfills"
                                                   : fmt::format("{:.2f}", *ratio));
      }
      fmt::print("\n");
    }
  }
}

// Seeds count up from 0 until 200 clusters hold their model.
void compare_mixed(const Aim& aim) {
  struct Tally {
    int scored = 0, overfills = 0, refusals = 0, wins = 0;
    double log_sum = 0;
  };
  std::array<Tally, rivals.size()> tallies;
  for (unsigned seed = 0, cases = 0; cases < 200; ++seed) {
    Case of = mixed_case(seed);
    const std::optional<Plan> plan = planned(of, aim);
    if (!plan) continue;
    ++cases;
    auto tally = tallies.begin();
    for (const std::optional<double> ratio : ratios(of, *plan)) {
      ++(!ratio ? tally->refusals : *ratio == impossible ? tally->overfills : tally->scored);
      if (ratio && *ratio != impossible) tally->log_sum += std::log(*ratio);
      if (ratio && *ratio < 1 - 1e-9) ++tally->wins;
      ++tally;
    }
  }
  for (std::size_t i = 0; i < rivals.size(); ++i) {
    const Tally& tally = tallies[i];
    fmt::print("| {} | {} | {:.2f} | {} | {} | {} | {} |\n", aim.name, rivals[i],
               std::exp(tally.log_sum / tally.scored), tally.scored, tally.wins, tally.overfills,
               tally.refusals);
  }
}

// The worst of five clusters.
void time_search(int nodes, int stages, bool experts, const Aim& aim) {
  Seconds longest{};
  double gap = 0;
  std::size_t used = 0;
  for (unsigned seed = 0; seed < 5; ++seed) {
    Case of = scale_case(nodes, stages, experts, seed);
    const auto start = std::chrono::steady_clock::now();
    const std::optional<Plan> plan = planned(of, aim);
    longest = std::max<Seconds>(longest, std::chrono::steady_clock::now() - start);
    gap = std::max(gap, plan ? plan->optimality_gap : impossible);
    used = std::max(used, plan ? plan->stages.size() : 0);
  }
  fmt::print("| {} | {} | {} | {} | {} | {} | {:.1f}% |\n", nodes, experts ? "experts" : "dense",
             stages, aim.name, used, format_duration(longest), 100 * gap);
}

// The planner's other work, on the model with experts that needs dozens of nodes.
void time_chores(int nodes) {
  const auto timed = [&](const char* name, const auto& chore) {
    const auto start = std::chrono::steady_clock::now();
    const std::string result = chore();
    fmt::print("| {} | {} | {} | {} |\n", nodes, name,
               format_duration(std::chrono::steady_clock::now() - start), result);
  };
  const auto summary = [](const std::optional<Plan>& plan) {
    return plan ? fmt::format("{} stages, gap {:.1f}%", plan->stages.size(),
                              100 * plan->optimality_gap)
                : "no fit";
  };
  Case of = scale_case(nodes, std::min(30, nodes / 2), true, 0);
  timed("memory", [&] { return summary(planned(of, memory)); });
  const Plan before = *planned(of, latency);
  timed("retire", [&] {
    const Stage& lost = before.stages[before.stages.size() / 2];
    const auto after = std::get<Retirement>(
        retire(of.cluster, of.caps, of.model, of.cluster.workload, before, lost.address));
    Bytes moved = 0;
    for (const Move& move : after.moves) moved += move.bytes;
    return fmt::format("{}, {} moves for a stage of {}", summary(after.plan), format_bytes(moved),
                       format_bytes(lost.weight_bytes));
  });
  of.cluster.nodes[0].role = NodeRole::standby;
  timed("standby", [&] { return summary(planned(of, latency)); });
  of.cluster.policy = Policy::ram_balanced;
  timed("ram_balanced", [&] { return summary(planned(of, latency)); });
  of.cluster.policy = Policy::automatic;
  of.model.head_bytes *= 10'000;
  timed("head too large", [&] { return summary(planned(of, throughput)); });
}

void time_searches(int nodes) {
  fmt::print("| Nodes | Model | Needs | Objective | Stages | Time | Gap |\n");
  for (const bool experts : {false, true}) {
    for (const int stages : {3, nodes <= 8 ? 6 : 30}) {
      for (const Aim& aim : {latency, throughput}) time_search(nodes, stages, experts, aim);
    }
  }
}

}  // namespace
}  // namespace baton::bench

int main(int argc, char** argv) try {
  using namespace baton::bench;
  const std::string what = argc == 2 ? argv[1] : "";
  if (what == "compare") {
    compare_published();
    fmt::print(
        "\n| Objective | Against | Geometric mean | Scored | Beats baton | Overfills | Refuses "
        "|\n");
    for (const Aim& aim : {latency, throughput, memory}) compare_mixed(aim);
  } else if (what == "8" || what == "64" || what == "1000") {
    time_searches(std::stoi(what));
    fmt::print("\n| Nodes | Task | Time | Result |\n");
    time_chores(std::stoi(what));
  } else {
    fmt::print(stderr, "usage: planner_bench compare|8|64|1000\n");
    return 2;
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
