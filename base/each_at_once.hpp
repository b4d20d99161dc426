#pragma once

#include <algorithm>
#include <atomic>
#include <future>
#include <vector>

namespace baton {

// Calls `work` on each item, many at a time. It is for work that mostly waits. Throws what one did.
template <typename Item, typename Work>
void each_at_once(std::vector<Item>& items, const Work& work, std::size_t most = 32) {
  std::atomic<std::size_t> taken = 0;
  std::vector<std::future<void>> threads(std::min(most, items.size()));
  for (auto& thread : threads) {
    thread = std::async(std::launch::async, [&] {
      for (std::size_t i = taken++; i < items.size(); i = taken++) work(items[i]);
    });
  }
  for (auto& thread : threads) thread.get();
}

}  // namespace baton
