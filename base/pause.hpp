#pragma once

#include <condition_variable>
#include <mutex>
#include <stop_token>

#include "base/units.hpp"

namespace baton {

// Sleeps. False, at once, if a stop is requested.
inline bool pause_for(Seconds wait, const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_until(lock, stop, after(wait), [] { return false; });
  return !stop.stop_requested();
}

}  // namespace baton
