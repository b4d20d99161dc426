#pragma once

#include "runtime/pipeline/node_events.hpp"
#include "runtime/pipeline/petitions.hpp"
#include "runtime/pipeline/reply_gate.hpp"

namespace baton {

// All that a coordinator decides, as a state machine without I/O: events go in, and advance() gives
// the actions that follow. It holds no weights and knows every request's tokens.
class Coordinator {
 public:
  // The longest that advance() may go uncalled.
  static constexpr Seconds tick{0.25};

  Coordinator(Cluster cluster, const Plan& plan, const Workload& workload,
              std::optional<Succession> succession, RetiredList retired);
  Coordinator(const Coordinator&) = delete;
  Coordinator& operator=(const Coordinator&) = delete;

  void take(NodeEvent event, Instant now);
  std::vector<Action> advance(Instant now);

  Scheduler& scheduler() { return scheduler_; }
  const Recovery& recovery() const { return recovery_; }

  // What each stage has spent computing, in layer order.
  const std::vector<Seconds>& stage_busy() const { return stage_busy_; }

 private:
  void receive(Received received);
  bool is_output(const Received& received) const;
  void complete(const StepResult& result);
  void feed();

  Cluster cluster_;
  Outbox out_;
  Scheduler scheduler_;
  Recovery recovery_;
  Petitions petitions_;
  ReplyGate gate_{out_, scheduler_, recovery_};
  std::vector<Seconds> stage_busy_;
  std::vector<LogitsRow> rows_;  // of a step whose result has yet to come
  std::uint32_t rows_epoch_ = 0;
};

}  // namespace baton
