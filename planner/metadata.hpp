#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/error.hpp"

namespace baton {

// A GGUF's key-value pairs. Integers of any width are int64 and floats are double; an array of
// bools is an array of integers.
struct Metadata {
  using Value = std::variant<bool, std::int64_t, double, std::string, std::vector<std::int64_t>,
                             std::vector<double>, std::vector<std::string>>;

  std::map<std::string, Value, std::less<>> values;

  // Null if the key is absent. Throws InputError if it holds another type.
  template <typename T>
  const T* find(std::string_view key) const {
    const auto found = values.find(key);
    if (found == values.end()) return nullptr;
    if (const T* value = std::get_if<T>(&found->second)) return value;
    throw InputError("the model's metadata key '{}' has an unexpected type", key);
  }

  // Throws InputError if the key is absent or holds another type.
  template <typename T>
  const T& get(std::string_view key) const {
    if (const T* value = find<T>(key)) return *value;
    throw InputError("the model's metadata has no '{}'", key);
  }

  template <typename T>
  T get_or(std::string_view key, const T& fallback) const {
    const T* value = find<T>(key);
    return value != nullptr ? *value : fallback;
  }
};

}  // namespace baton
