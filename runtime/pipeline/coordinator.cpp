#include "runtime/pipeline/coordinator.hpp"

#include <numeric>

#include "planner/objective.hpp"

namespace baton {
namespace {

std::size_t sampler_of(const Plan& plan) {
  return plan.stages[plan.stages.size() - plan.stages.back().share.members()].node;
}

}  // namespace

Coordinator::Coordinator(Cluster cluster, const Plan& plan, const Workload& workload,
                         std::optional<Succession> succession, RetiredList retired)
    : cluster_(std::move(cluster)),
      scheduler_(batched(workload, plan.decode_batch), plan.world_size(), plan.decode_batch),
      recovery_(out_, scheduler_, cluster_, plan, workload, std::move(succession)),
      petitions_(out_, cluster_, recovery_, std::move(retired)),
      stage_busy_(plan.world_size()) {}

void Coordinator::take(NodeEvent event, Instant now) {
  out_.now = now;
  if (auto* arrived = std::get_if<Arrived>(&event)) {
    recovery_.node_arrived(arrived->node, arrived->threads, std::move(arrived->measured));
  } else if (const auto* lost = std::get_if<Lost>(&event)) {
    recovery_.node_lost(lost->node, lost->cause);
  } else {
    receive(std::get<Received>(std::move(event)));
  }
}

// What an earlier plan still had on its way is dropped.
bool Coordinator::is_output(const Received& received) const {
  return recovery_.is_routed() && received.epoch == out_.epoch &&
         received.node == sampler_of(recovery_.plan());
}

void Coordinator::receive(Received received) {
  const std::size_t node = received.node;
  const auto dispatch = [&]<typename Kind>(Kind& message) {
    if constexpr (std::same_as<Kind, StepResult>) {
      is_output(received) ? complete(message) : recovery_.prefill().take(node, message);
    } else if constexpr (std::same_as<Kind, LogitsRow>) {
      if (!is_output(received)) return;
      if (std::exchange(rows_epoch_, out_.epoch) != out_.epoch) rows_.clear();
      rows_.push_back(std::move(message));
    } else if constexpr (std::same_as<Kind, Petition>) {
      petitions_.take(node, message);
    } else if constexpr (is_any_of<Kind, Done, LinkLost, Holding, Leaving, Heartbeat, Failure>) {
      if constexpr (std::same_as<Kind, Heartbeat>) petitions_.tell_loading(node, message);
      recovery_.take(node, message);
    } else {
      recovery_.node_lost(node, "spoke out of turn");
    }
  };
  std::visit(dispatch, received.message);
}

void Coordinator::complete(const StepResult& result) {
  std::vector<Generated> generated;
  try {
    generated = scheduler_.complete(result);
  } catch (const Error& error) {
    return recovery_.node_lost(sampler_of(recovery_.plan()), error.what());
  }
  for (std::size_t i = 0; i < std::min(stage_busy_.size(), result.stage_seconds.size()); ++i)
    stage_busy_[i] += Seconds(result.stage_seconds[i]);
  feed();  // the stages get their next steps before anyone hears of these tokens
  for (LogitsRow& row : std::exchange(rows_, {})) {
    if (rows_epoch_ == out_.epoch) out_.actions.emplace_back(std::move(row));
  }
  const Seconds step_time(std::reduce(result.stage_seconds.begin(), result.stage_seconds.end()));
  for (Generated& token : generated) gate_.pass(std::move(token), step_time);
}

void Coordinator::feed() {
  if (!recovery_.takes_steps()) return;
  const std::vector<Stage>& stages = recovery_.plan().stages;
  stage_busy_.resize(stages.front().rank + 1);
  if (const Skip skip{scheduler_.take_useless_steps()}; !skip.steps.empty()) {
    for (const Stage& stage : stages) out_.send(stage.node, skip);
  }
  while (auto step = scheduler_.next_step()) out_.send(stages.front().node, std::move(*step));
}

std::vector<Action> Coordinator::advance(Instant now) {
  out_.now = now;
  recovery_.advance();
  petitions_.advance();
  gate_.advance();
  feed();
  for (const Action& action : out_.actions) {
    if (const auto* note = std::get_if<Note>(&action)) petitions_.remember(*note);
  }
  return std::exchange(out_.actions, {});
}

}  // namespace baton
