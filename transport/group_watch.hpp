#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "base/units.hpp"
#include "transport/link_error.hpp"

namespace baton {

// How long a rank polls before it sleeps. Ranks that share a step come within this of each other.
// Waking a thread costs tens of microseconds, which dozens of operations a token cannot spare.
inline constexpr Seconds polling_time{0.003};

// Decides when a group's operations must give up. The first failure stands for good. Thread-safe.
class GroupWatch {
 public:
  struct Limits {
    Seconds after_departure;  // for what a rank sent before it left in good order
    Seconds without_progress;
  };

  // `announce` tells the other ranks of a failure. It is called once, from an operation's thread.
  GroupWatch(std::vector<std::string> names, Limits limits,
             std::function<void(const LinkError&)> announce)
      : names_(std::move(names)), limits_(limits), announce_(std::move(announce)) {}

  const std::string& name(int rank) const { return names_.at(rank); }

  // These two do not throw or wait.
  void note_failure(const LinkError& failure);
  void note_departure(int rank);

  // Throws LinkError if the group has failed.
  void check();

  // Likewise, or if an operation that has waited for `rank` since then has waited too long.
  void check(int rank, Instant since);

  // Throws the group's failure, which is this one unless another came first.
  [[noreturn]] void fail(int rank, std::string_view cause);

  // As fail(), but a rank that hangs up gets a moment to say whose fault that is.
  [[noreturn]] void fail_for_loss(int rank, std::string_view cause);

 private:
  [[noreturn]] void raise(std::unique_lock<std::mutex>& lock);

  const std::vector<std::string> names_;
  const Limits limits_;
  std::function<void(const LinkError&)> announce_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::optional<LinkError> failure_;
  std::optional<int> departed_;  // the first to leave
  Instant departed_at_;
};

}  // namespace baton
