#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <optional>

#include "base/units.hpp"

namespace baton {

// Hands items from any threads to others, in order.
template <typename T>
class BlockingQueue {
 public:
  void push(T item) {
    const std::scoped_lock lock(mutex_);
    items_.push_back(std::move(item));
    filled_.notify_one();
  }

  T pop() {
    std::unique_lock lock(mutex_);
    filled_.wait(lock, [&] { return !items_.empty(); });
    return take();
  }

  // Nothing if the deadline passes first.
  std::optional<T> pop(Instant deadline) {
    std::unique_lock lock(mutex_);
    if (!filled_.wait_until(lock, deadline, [&] { return !items_.empty(); })) return std::nullopt;
    return take();
  }

  std::optional<T> try_pop() {
    const std::scoped_lock lock(mutex_);
    return items_.empty() ? std::nullopt : std::optional(take());
  }

 private:
  T take() {
    T item = std::move(items_.front());
    items_.pop_front();
    return item;
  }

  std::mutex mutex_;
  std::condition_variable filled_;
  std::deque<T> items_;
};

}  // namespace baton
