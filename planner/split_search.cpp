#include "planner/split_search.hpp"

#include <deque>

namespace baton {
namespace {

constexpr double near_best = 1.05;
constexpr std::size_t pilot_nodes = 64;

// The situation at one decode batch.
struct Trial {
  Trial(const Cluster& cluster, std::span<const NodeCaps> caps, const ModelCost& model,
        const Workload& of_workload)
      : workload(of_workload),
        situation(cluster, caps, model, workload),
        scorer(situation, objective_of(cluster, workload)) {}

  Workload workload;
  Situation situation;
  Scorer scorer;
};

Split split_over(std::span<const std::size_t> nodes, const Route& route) {
  Split split = route.legs;
  for (Route::Leg& leg : split) leg.candidate = nodes[leg.candidate];
  return split;
}

// The balancing policies level the stages' loads, and ask of a link only that it exists.
RouteProblem balancing_problem(const Scorer& scorer) {
  RouteProblem problem = scorer.problem(scorer.situation.candidates);
  problem.goal = Goal::load;
  for (Candidate& candidate : problem.candidates) {
    candidate.end_cost = 0;
    for (Score& hop : candidate.hops) hop = hop.cost == impossible ? Score{} : Score{0};
    for (std::vector<Score>& row : candidate.scores) {
      for (std::size_t i = 0; i < row.size(); ++i) {
        // Summed, this is least when the stages below the highest load are level too.
        if (row[i].cost != impossible) row[i] = {row[i].load * (i + 1), row[i].load};
      }
    }
  }
  return problem;
}

class Chooser {
 public:
  Chooser(const Cluster& cluster, std::span<const NodeCaps> caps, const ModelCost& model,
          const Workload& workload) {
    for (const int batch : decode_batches(workload)) {
      trials_.emplace_back(cluster, caps, model, batched(workload, batch));
    }
  }

  std::optional<Choice> choose(const BytesToLoad& bytes_to_load) {
    const Trial& unbatched = trials_.back();
    const bool balancing = unbatched.situation.cluster.policy != Policy::automatic;
    const bool by_load = balancing || unbatched.scorer.goal() == Goal::load;
    const auto first = by_load ? trials_.end() - 1 : trials_.begin();
    const std::vector<std::size_t>& nodes = unbatched.situation.candidates;
    std::optional<RouteProblem> balanced;
    if (balancing) {
      balanced = balance(unbatched);
    } else {
      if (nodes.size() > 2 * pilot_nodes && !by_load) pilot();
      for (auto trial = first; trial != trials_.end(); ++trial) {
        bound_ = std::min(bound_, search(*trial, nodes, trial->scorer.problem(nodes, value_)));
      }
    }
    if (!best_) return std::nullopt;

    const double limit = near_best * value_;
    for (auto trial = first; bytes_to_load && trial != trials_.end(); ++trial) {
      load_less(*trial, balanced ? *balanced : trial->scorer.problem(nodes, limit), limit,
                bytes_to_load);
    }
    if (by_load) batch_for_speed();
    best_->gap = value_ > bound_ ? 1 - bound_ / value_ : 0;
    best_->value = value_;
    return best_;
  }

 private:
  void take(const Trial& trial, std::span<const std::size_t> nodes, const Route& route, Goal goal) {
    best_ = Choice{split_over(nodes, route), trial.workload.decode_batch};
    value_ = value_of(route.score, goal);
  }

  // Keeps any better split, and returns the bound.
  double search(const Trial& trial, std::span<const std::size_t> nodes,
                const RouteProblem& problem) {
    const RouteResult result = best_route(problem, value_);
    if (result.route) take(trial, nodes, *result.route, problem.goal);
    return result.bound;
  }

  // A plan for a sample of the nodes spares pricing the many ranges that are too slow to beat it.
  void pilot() {
    const Situation& situation = trials_.back().situation;
    const std::size_t stride = situation.candidates.size() / pilot_nodes;
    std::vector<std::size_t> sample;
    for (std::size_t i = 0; i < situation.candidates.size(); ++i) {
      const std::size_t node = situation.candidates[i];
      if (i % stride == 0 || situation.needs_stage(node)) sample.push_back(node);
    }
    for (const Trial& trial : trials_) search(trial, sample, trial.scorer.problem(sample, value_));
  }

  // Gives up the file's order only to use every node, and gives up nodes only to fit at all.
  RouteProblem balance(const Trial& trial) {
    const std::vector<std::size_t>& nodes = trial.situation.candidates;
    RouteProblem problem = balancing_problem(trial.scorer);
    const Order freest = problem.order;
    for (const bool everyone : {true, false}) {
      if (everyone && std::ssize(nodes) > problem.layers) continue;
      for (std::size_t i = 0; i < nodes.size(); ++i) {
        problem.candidates[i].required = everyone || trial.situation.needs_stage(nodes[i]);
      }
      for (const Order order : {Order::given, freest}) {
        problem.order = order;
        bound_ = search(trial, nodes, problem);
        if (best_) return problem;
      }
    }
    return problem;
  }

  void load_less(const Trial& trial, const RouteProblem& problem, double limit,
                 const BytesToLoad& bytes_to_load) {
    const Situation& situation = trial.situation;
    const auto bytes = [&](std::size_t node, LayerRange layers) {
      double all = bytes_to_load(node, layers);
      for (const std::size_t standby : situation.backed_by[node])
        all += bytes_to_load(standby, layers);
      return all;
    };
    double to_beat = 0;
    for (const auto& [node, layers] : best_->split) to_beat += bytes(node, layers);
    const auto toll = [&](const Route::Leg& leg) {
      return bytes(situation.candidates[leg.candidate], leg.layers);
    };
    if (const auto route = least_toll_route(problem, limit, toll, to_beat)) {
      take(trial, situation.candidates, *route, problem.goal);
    }
  }

  // For a split that was chosen without regard to the batch.
  void batch_for_speed() {
    double least = impossible;
    for (const Trial& trial : trials_) {
      const bool for_latency = trial.situation.cluster.optimize == Objective::latency;
      const double seconds =
          Scorer(trial.situation, for_latency ? Objective::latency : Objective::throughput)
              .value(best_->split);
      if (seconds <= least) best_->decode_batch = trial.workload.decode_batch;
      least = std::min(least, seconds);
    }
  }

  std::deque<Trial> trials_;
  std::optional<Choice> best_;
  double value_ = impossible;
  double bound_ = impossible;
};

}  // namespace

std::optional<Choice> choose_split(const Cluster& cluster, std::span<const NodeCaps> caps,
                                   const ModelCost& model, const Workload& workload,
                                   const BytesToLoad& bytes_to_load) {
  return Chooser(cluster, caps, model, workload).choose(bytes_to_load);
}

}  // namespace baton
