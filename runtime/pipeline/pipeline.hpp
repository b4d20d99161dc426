#pragma once

#include "planner/plan.hpp"
#include "runtime/pipeline/fleet.hpp"
#include "runtime/pipeline/scheduler.hpp"

namespace baton {

using PipelineEvent = std::variant<Generated, LogitsRow>;

// The coordinator of a running plan: it feeds steps to the first stage and takes tokens from the
// last. It holds no weights. After it throws it is of no further use. Not thread-safe.
class Pipeline {
 public:
  // Returns once every stage is loaded. The stages last as long as `fleet`, which is given up to
  // this one pipeline.
  Pipeline(Fleet& fleet, const Plan& plan, const Workload& workload);

  Scheduler& scheduler() { return scheduler_; }

  // Keeps the stages fed and waits for what they produce. Nothing once all requests have finished.
  std::optional<PipelineEvent> next();

  // One round of next(), which also waits while there is no request. Nothing if the round brought
  // no event, or wake() cut it short.
  std::optional<PipelineEvent> poll();

  // Any thread may call this one.
  void wake() { fleet_.wake(); }

  // What each stage has spent computing, in layer order.
  const std::vector<Seconds>& stage_busy() const { return stage_busy_; }

  // Runs one request, on a pipeline that has no other, and gives its reply.
  std::vector<Token> generate(Request request);

 private:
  void feed();
  void take(const StepResult& result);

  Fleet& fleet_;
  Scheduler scheduler_;
  std::vector<std::size_t> nodes_;  // in layer order
  Seconds step_timeout_;
  Instant last_progress_;
  std::vector<Seconds> stage_busy_;
  std::deque<Generated> undelivered_;
};

}  // namespace baton
