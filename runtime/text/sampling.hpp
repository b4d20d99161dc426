#pragma once

#include <cstdint>
#include <span>

#include "runtime/text/token.hpp"

namespace baton {

struct Sampling {
  float temperature = 0;   // 0 is greedy
  std::int32_t top_k = 0;  // 0 keeps every token
  float top_p = 1;
  float min_p = 0;
  std::uint64_t seed = 0;

  // Throws InputError naming a value that is out of range.
  void validate() const;
};

// Picks the token that follows `position`. The random draw depends only on the seed and the
// position, so any node that has these logits picks the same token. Greedy ties go to the lowest
// id. Throws Error if the logits hold a NaN or nothing finite.
Token sample(std::span<const float> logits, const Sampling& sampling, std::int64_t position);

}  // namespace baton
