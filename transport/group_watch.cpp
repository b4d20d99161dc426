#include "transport/group_watch.hpp"

#include <algorithm>
#include <utility>

namespace baton {
namespace {

constexpr Seconds time_for_last_words{0.2};
constexpr std::string_view has_left = "has left the group";

}  // namespace

void GroupWatch::note_failure(const LinkError& failure) {
  const std::scoped_lock lock(mutex_);
  if (!failure_) failure_.emplace(failure);
  changed_.notify_all();
}

void GroupWatch::note_departure(int rank) {
  const std::scoped_lock lock(mutex_);
  if (departed_) return;
  departed_ = rank;
  departed_at_ = Clock::now();
  changed_.notify_all();
}

void GroupWatch::raise(std::unique_lock<std::mutex>& lock) {
  const auto announce = std::exchange(announce_, nullptr);
  lock.unlock();
  if (announce) announce(*failure_);
  throw LinkError(*failure_);
}

void GroupWatch::check() {
  std::unique_lock lock(mutex_);
  if (failure_) raise(lock);
}

void GroupWatch::check(int rank, Instant since) {
  std::unique_lock lock(mutex_);
  const Instant now = Clock::now();
  if (!failure_ && departed_ && now - std::max(since, departed_at_) > limits_.after_departure)
    failure_.emplace(name(*departed_), has_left);
  if (!failure_ && now - since > limits_.without_progress) {
    failure_.emplace(name(rank),
                     "did not take part within " + format_duration(limits_.without_progress));
  }
  if (failure_) raise(lock);
}

void GroupWatch::fail(int rank, std::string_view cause) {
  std::unique_lock lock(mutex_);
  if (!failure_) failure_.emplace(name(rank), cause);
  raise(lock);
}

void GroupWatch::fail_for_loss(int rank, std::string_view cause) {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, time_for_last_words, [&] { return failure_ || departed_; });
  if (!failure_) failure_.emplace(name(departed_.value_or(rank)), departed_ ? has_left : cause);
  raise(lock);
}

}  // namespace baton
