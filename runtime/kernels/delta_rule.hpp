#pragma once

#include "runtime/kernels/kernel_set.hpp"
#include "runtime/kernels/tensor_parts.hpp"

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

  std::int64_t head_length = 0;
  std::int64_t key_heads = 0;
  std::int64_t value_heads = 0;  // a multiple of key_heads
  Sharing sharing = Sharing::in_turn;
  bool decays_by_channel = false;
  float epsilon = 0;
  std::vector<ggml_tensor*> taps;  // taps x channels: of all, or of queries, keys and values

  std::int64_t channels() const { return (2 * key_heads + value_heads) * head_length; }
  std::int64_t decay_width() const { return value_heads * (decays_by_channel ? head_length : 1); }

  // Adds the nodes that take the state `before` through the tokens and write it to `after`, which
  // may be the same tensor. Gives head_length x value_heads x tokens. The nodes are ggml's if `set`
  // is null or does not take such heads. On the CPU, no bit depends on how a sequence is cut.
  ggml_tensor* advance(ggml_context* context, ggml_cgraph& graph, const KernelSet* set,
                       const Inputs& inputs, ggml_tensor* before, ggml_tensor* after) const;
};

}  // namespace baton
