#include "runtime/pipeline/watchdog.hpp"

namespace baton {
namespace {

// Each limit comes on top of the failure timeout.
constexpr double step_limit_in_predictions = 10;
constexpr Seconds unpredicted_limit{120};

// A longer gap between heartbeats is a pause between loads, or the coordinator's own stall.
constexpr Seconds longest_beat{1};

// An upper estimate: it takes all of a step's cost to grow with the context.
Seconds predicted_time(const Plan& plan, const Stage& stage, const Heartbeat& step) {
  const double typical = std::max(1, plan.prompt_tokens);
  return Seconds(stage.seconds + stage.prefill_seconds * step.step_tokens / typical) *
         std::max(1.0, step.step_reach / typical);
}

}  // namespace

std::optional<std::string> Watchdog::judge(const Heartbeat& heartbeat, Instant now,
                                           Seconds failure_timeout, const Plan& plan,
                                           const Stage* stage) {
  const bool stands_still =
      heartbeat.loaded_bytes < heartbeat.bytes_to_load && heartbeat.loaded_bytes == loaded_bytes_;
  load_stalled_ =
      stands_still ? load_stalled_ + std::min<Seconds>(now - last_beat_, longest_beat) : Seconds();
  loaded_bytes_ = heartbeat.loaded_bytes;
  last_beat_ = now;

  const bool is_step = stage != nullptr && heartbeat.step_tokens > 0;
  const Seconds predicted = is_step ? predicted_time(plan, *stage, heartbeat) : Seconds();
  const auto exceeds = [&](Seconds spent, Seconds limit) {
    return spent > leniency_ * (failure_timeout + limit);
  };
  const Seconds spent(heartbeat.work_seconds);
  std::optional<std::string> verdict;
  if (exceeds(load_stalled_, unpredicted_limit)) {
    verdict = fmt::format("stuck for {} in a load", format_duration(load_stalled_));
  } else if (predicted > Seconds() && exceeds(spent, step_limit_in_predictions * predicted)) {
    verdict = fmt::format("stuck for {} in a step that should take {}", format_duration(spent),
                          format_duration(predicted));
  } else if (predicted == Seconds() && exceeds(spent, unpredicted_limit)) {
    verdict = "stuck for " + format_duration(spent);
  }
  if (verdict) leniency_ *= 2;
  return verdict;
}

}  // namespace baton
