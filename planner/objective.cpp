#include "planner/objective.hpp"

namespace baton {
namespace {

constexpr int max_decode_batch = 32;

}  // namespace

Objective objective_of(const Cluster& cluster, const Workload& workload) {
  if (cluster.policy == Policy::ram_balanced) return Objective::memory;
  if (cluster.policy == Policy::throughput) return Objective::throughput;
  return cluster.optimize.value_or(workload.streams == 1 ? Objective::latency
                                                         : Objective::throughput);
}

std::vector<int> decode_batches(const Workload& workload) {
  std::vector<int> batches;
  for (int batch = workload.streams; batch > 1; batch = (batch + 1) / 2) {
    if (batch <= std::min(max_decode_batch, workload.micro_batch)) batches.push_back(batch);
  }
  batches.push_back(1);
  return batches;
}

Workload batched(Workload workload, int decode_batch) {
  workload.decode_batch = decode_batch;
  workload.logit_rows = std::max(workload.logit_rows, decode_batch);
  return workload;
}

Split split_of(const Plan& plan) {
  Split split;
  for (const auto crew : crews_of(plan.stages)) split.push_back({crew[0].node, crew[0].layers});
  return split;
}

Score Scorer::busy_for(Timing busy, Timing delay) const {
  const Workload& workload = situation.workload;
  if (!workload.prefills) busy.prefill = 0;
  const Timing chunked = Timing::rounded(busy.decode, busy.prefill / workload.prompt_steps());
  const double cost = (chunked + delay).request(workload);
  if (objective_ == Objective::memory) return {cost};
  const int prompts = objective_ == Objective::throughput ? workload.streams : 1;
  return {cost,
          prompts * busy.prefill + busy.decode * workload.reply_tokens * steps_a_round(workload),
          prompts * busy.prefill - chunked.prefill};
}

Score Scorer::stage(std::size_t node, LayerRange layers, double ceiling) const {
  const std::optional<Fit> fit = situation.fit(node, layers);
  if (!fit) return {};
  const Timing time = fit->time;
  Score score = busy_for(time, {});
  if (objective_ == Objective::memory) {
    score.load = fit->fill;
    return score;
  }
  // Of a range's figures, only this one is sure to grow with it, as the layout minimises it.
  const int requests = objective_ == Objective::throughput ? steps_a_round(situation.workload) : 1;
  return requests * time.request(situation.workload) > ceiling ? Score{} : score;
}

Score Scorer::hop(std::size_t from, std::size_t to) const {
  const Timing busy = situation.links.busy_between(from, to);
  if (busy.decode == impossible) return {};
  return busy_for(busy, situation.links.between(from, to) - busy);
}

double Scorer::end_cost(std::size_t node) const {
  return situation.links.to_coordinator(node).request(situation.workload);
}

Score Scorer::hops(const Split& split) const {
  Score score{end_cost(split.front().candidate) + end_cost(split.back().candidate)};
  for (std::size_t i = 1; i < split.size(); ++i) {
    score = score + hop(split[i - 1].candidate, split[i].candidate);
  }
  return score;
}

double Scorer::value(const Split& split) const {
  Score score = hops(split);
  for (const auto& [node, layers] : split) score = score + stage(node, layers);
  return value_of(score, goal());
}

RouteProblem Scorer::problem(std::span<const std::size_t> nodes, double ceiling, Pins pins) const {
  RouteProblem problem = situation.problem(
      [&](std::size_t node, LayerRange layers) { return stage(node, layers, ceiling); }, nodes,
      pins);
  problem.goal = goal();
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    Candidate& candidate = problem.candidates[i];
    candidate.end_cost = end_cost(nodes[i]);
    candidate.hops.reserve(nodes.size());
    for (const std::size_t next : nodes) candidate.hops.push_back(hop(nodes[i], next));
  }
  return problem;
}

}  // namespace baton
