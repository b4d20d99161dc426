#pragma once

#include <cstdint>
#include <random>

namespace baton {

// Unique for practical purposes. Not for secrets.
inline std::uint64_t random_id() {
  std::random_device device;
  return std::uniform_int_distribution<std::uint64_t>()(device);
}

}  // namespace baton
