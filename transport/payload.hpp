#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <type_traits>
#include <vector>

#include "base/error.hpp"

namespace baton {

// Builds a payload from plain values and counted arrays of them.
class PayloadWriter {
 public:
  template <typename T>
  void put(const T& value) {
    append(std::span(&value, 1));
  }

  template <typename T>
  void put_array(std::span<const T> values) {
    put(static_cast<std::uint32_t>(values.size()));
    append(values);
  }

  std::vector<std::byte> take() { return std::move(bytes_); }

 private:
  template <typename T>
  void append(std::span<const T> values) {
    // No structs: their padding would put stale memory on the wire.
    static_assert(std::is_arithmetic_v<T> || std::is_enum_v<T>);
    const std::size_t start = bytes_.size();
    bytes_.resize(start + values.size_bytes());
    if (!values.empty()) std::memcpy(bytes_.data() + start, values.data(), values.size_bytes());
  }

  std::vector<std::byte> bytes_;
};

// Reads what PayloadWriter wrote. Throws Error, before allocating, if the payload is too short.
class PayloadReader {
 public:
  explicit PayloadReader(std::span<const std::byte> bytes) : rest_(bytes) {}

  template <typename T>
  T get() {
    T value;
    std::memcpy(&value, take(sizeof value).data(), sizeof value);
    return value;
  }

  template <typename T>
  std::vector<T> get_array() {
    const auto bytes = take(std::size_t{get<std::uint32_t>()} * sizeof(T));
    std::vector<T> values(bytes.size() / sizeof(T));
    if (!values.empty()) std::memcpy(values.data(), bytes.data(), bytes.size());
    return values;
  }

  void expect_end() const {
    if (!rest_.empty()) throw Error("a message has {} bytes too many", rest_.size());
  }

 private:
  std::span<const std::byte> take(std::size_t count) {
    if (count > rest_.size()) throw Error("a message is {} bytes short", count - rest_.size());
    const auto taken = rest_.first(count);
    rest_ = rest_.subspan(count);
    return taken;
  }

  std::span<const std::byte> rest_;
};

}  // namespace baton
