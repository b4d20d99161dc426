#pragma once

#include <mutex>

#include "runtime/pipeline/messages.hpp"

namespace baton {

// What a worker can say of its stage. Thread-safe, so that it answers in the middle of a step.
class StageMeter {
 public:
  // Lives while a step runs.
  class Timer {
   public:
    Timer(StageMeter& meter, const Step& step);
    Timer(const Timer&) = delete;
    Timer& operator=(const Timer&) = delete;
    ~Timer();

   private:
    StageMeter& meter_;
    bool is_decode_;
    Instant began_ = Clock::now();
  };

  // Around any work of the computing thread, so that a heartbeat tells how long it has taken.
  void begin_work();
  void end_work();

  void show(StageStatus::State state, const Load& block, const Activate& route,
            std::int64_t cached_tokens);
  void show_idle();
  void note_paging(const PagingCounts& counts);
  void note_loading(std::string_view what, Bytes done, Bytes total);

  StageStatus status() const;

  // Nothing unless work or a load is under way.
  std::optional<Heartbeat> heartbeat() const;

 private:
  double recent_busy_seconds(Instant now) const;

  mutable std::mutex mutex_;
  StageStatus status_;
  Ticket block_ = no_ticket;
  Heartbeat progress_;
  std::optional<Instant> work_began_;
  Instant started_;
  Instant last_step_;
  double busy_seconds_ = 0;  // fading, as of last_step_
};

}  // namespace baton
