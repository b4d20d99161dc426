#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "runtime/text/token.hpp"

namespace baton {

struct Sampling {
  float temperature = 0;   // 0 is greedy
  std::int32_t top_k = 0;  // 0 keeps every token
  float top_p = 1;
  float min_p = 0;
  std::uint64_t seed = 0;

  // OpenAI's two count the reply's tokens so far. The third divides the logits of every token in
  // the last `repeat_window`, the prompt's included.
  float presence_penalty = 0;
  float frequency_penalty = 0;
  float repeat_penalty = 1;
  std::int32_t repeat_window = 64;

  std::int32_t logprobs =
      -1;  // how many of the likeliest tokens to report, up to 20; -1 for no report

  // Throws InputError naming a value that is out of range.
  void validate() const;
};

// Of the model's own distribution, before penalties and temperature.
struct Logprobs {
  struct Entry {
    Token token = 0;
    float logprob = 0;
  };

  float chosen = 0;
  std::vector<Entry> likeliest;  // in falling order
};

// Picks the token that follows `position`. The random draw depends only on the seed and the
// position, so any node that has these logits picks the same token. Greedy ties go to the lowest
// id. Throws Error if the logits hold a NaN or nothing finite.
Token sample(std::span<const float> logits, const Sampling& sampling, std::int64_t position);

// As sample(), with the penalties applied. `tokens` is the whole sequence so far.
Token sample_after(std::span<const Token> tokens, std::int32_t prompt_length,
                   std::span<const float> logits, const Sampling& sampling);

Logprobs logprobs_of(std::span<const float> logits, Token chosen, int likeliest_count);

}  // namespace baton
