#pragma once

#include <mutex>

#include "runtime/pipeline/messages.hpp"

namespace baton {

// What a worker can say of its stage. Thread-safe, so that it answers in the middle of a step.
class StageMeter {
 public:
  void start(const Load& load);
  void stop();
  void note_step(Seconds spent, bool is_decode);
  StageStatus status() const;

 private:
  double recent_busy_seconds(Instant now) const;

  mutable std::mutex mutex_;
  StageStatus status_;
  Instant started_;
  Instant last_step_;
  double busy_seconds_ = 0;  // fading, as of last_step_
};

}  // namespace baton
