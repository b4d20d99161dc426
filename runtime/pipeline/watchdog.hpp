#pragma once

#include <optional>
#include <string>

#include "planner/plan.hpp"
#include "runtime/pipeline/orders.hpp"

namespace baton {

// Tells from one node's heartbeats that it lives, but gets nowhere. Each verdict doubles its
// limits, so that a node that is only slow is in the end let be.
class Watchdog {
 public:
  // What is wrong, if anything. `stage` is null for a node that runs none.
  std::optional<std::string> judge(const Heartbeat& heartbeat, Instant now, Seconds failure_timeout,
                                   const Plan& plan, const Stage* stage);

 private:
  double leniency_ = 1;
  Bytes loaded_bytes_ = 0;
  Instant last_beat_;
  Seconds load_stalled_{};
};

}  // namespace baton
