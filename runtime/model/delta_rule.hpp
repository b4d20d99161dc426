#pragma once

#include <ggml.h>

#include <cstdint>
#include <vector>

namespace baton {

// The part of a gated delta layer that carries state: a short causal convolution, and then a matrix
// for each head that decays and is corrected by each token.
struct DeltaRule {
  // Which key head a value head reads, where there are fewer of those.
  enum class Sharing { in_turn, in_groups };

  struct Inputs {
    ggml_tensor* earlier;  // `mixed` of the taps - 1 tokens before these
    ggml_tensor* mixed;    // channels() x tokens: queries, keys and values, not yet convolved
    ggml_tensor* decays;   // decay_width() x tokens, as logarithms
    ggml_tensor* rates;    // value_heads x tokens: how much of its error a head corrects
  };

  struct Result {
    ggml_tensor* outputs;  // head_length x value_heads x tokens
    ggml_tensor* state;    // after the last token
  };

  std::int64_t head_length = 0;
  std::int64_t key_heads = 0;
  std::int64_t value_heads = 0;  // a multiple of key_heads
  Sharing sharing = Sharing::in_turn;
  bool decays_by_channel = false;
  float epsilon = 0;
  std::vector<ggml_tensor*> taps;  // for runs of the channels, in order: taps x a run

  std::int64_t channels() const { return (2 * key_heads + value_heads) * head_length; }
  std::int64_t decay_width() const { return value_heads * (decays_by_channel ? head_length : 1); }

  // On the CPU, the state's bits do not depend on how a sequence is cut into calls.
  Result apply(ggml_context* context, const Inputs& inputs, ggml_tensor* state) const;
};

// Views of a matrix.
ggml_tensor* some_rows(ggml_context* context, ggml_tensor* all, std::int64_t first,
                       std::int64_t count);
ggml_tensor* some_columns(ggml_context* context, ggml_tensor* all, std::int64_t first,
                          std::int64_t count);

}  // namespace baton
