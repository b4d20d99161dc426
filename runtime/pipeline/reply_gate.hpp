#pragma once

#include "runtime/pipeline/recovery.hpp"

namespace baton {

// Keeps a reply from starting, for a moment, while the end of its prompt is still on its way to the
// standbys. A failure just after its first token would otherwise stop it for as long as that chunk
// takes to compute again. The pipeline goes on meanwhile.
class ReplyGate {
 public:
  ReplyGate(Outbox& out, const Scheduler& scheduler, Recovery& recovery)
      : out_(out), scheduler_(scheduler), recovery_(recovery) {}

  // `step_time` is what all stages together spent on the step that gave the token.
  void pass(Generated generated, Seconds step_time);

  void advance();

 private:
  struct Held {
    std::vector<Generated> tokens;
    std::vector<Ticket> pushes;
    Instant until;
  };

  void open(RequestId request);

  Outbox& out_;
  const Scheduler& scheduler_;
  Recovery& recovery_;
  std::map<RequestId, Held> held_;
};

}  // namespace baton
