#pragma once

// What a template may spend. Going over any limit throws InputError.

#include <cstddef>
#include <cstdint>
#include <utility>

#include "base/units.hpp"

namespace baton::jinja {

inline constexpr Bytes max_source = 1 * megabyte;
inline constexpr Bytes max_text = 64 * megabyte;
inline constexpr Bytes max_memory = 512 * megabyte;
inline constexpr int max_nesting = 200;    // of syntax, and of lists and dicts
inline constexpr int max_recursion = 600;  // statements and expressions being evaluated at once

// Work is counted in bytes handled. One step of evaluation counts as this many.
inline constexpr std::size_t step_work = 32;

// Meters this thread while it lives. The meter belongs to the thread so that every string and list
// can report to it without carrying a pointer.
class Allowance {
 public:
  explicit Allowance(std::uint64_t work);
  Allowance(const Allowance&) = delete;
  Allowance& operator=(const Allowance&) = delete;
  ~Allowance();
};

void spend(std::size_t work);

// Memory that counts against max_memory until this is destroyed.
class HeldMemory {
 public:
  HeldMemory() = default;
  HeldMemory(const HeldMemory& other) { grow(other.bytes_); }
  HeldMemory(HeldMemory&& other) noexcept : bytes_(std::exchange(other.bytes_, 0)) {}
  HeldMemory& operator=(HeldMemory other) noexcept {
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~HeldMemory();

  // Also spends that much work.
  void grow(std::size_t bytes);

 private:
  std::size_t bytes_ = 0;
};

// One level of a recursion, counted in `depth`.
class Descent {
 public:
  Descent(int& depth, int limit);
  Descent(const Descent&) = delete;
  Descent& operator=(const Descent&) = delete;
  ~Descent() { --depth_; }

 private:
  int& depth_;
};

void check_depth(int depth, int limit);

}  // namespace baton::jinja
