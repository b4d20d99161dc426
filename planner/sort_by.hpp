#pragma once

#include <algorithm>
#include <functional>
#include <utility>
#include <vector>

namespace baton {

// A stable sort that works out each key once.
template <typename Range, typename Key>
void sort_by(Range&& items, Key key) {
  std::vector original(items.begin(), items.end());
  std::vector<std::pair<std::decay_t<decltype(std::invoke(key, original[0]))>, std::size_t>> keys;
  keys.reserve(original.size());
  for (const auto& item : original) keys.emplace_back(std::invoke(key, item), keys.size());
  std::ranges::sort(keys);
  for (std::size_t i = 0; i < keys.size(); ++i) items[i] = std::move(original[keys[i].second]);
}

}  // namespace baton
