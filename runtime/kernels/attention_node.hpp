#pragma once

#include "runtime/kernels/kernel_set.hpp"

namespace baton {

struct Scattering {
  // For every call of a layer whose masks may have gaps, or whose keys move between calls. Each
  // token then gathers the keys that it sees.
  bool gathers = false;
  int most_seen = 0;  // by one token, if that is less than all
};

struct AttentionInputs {
  ggml_tensor* queries;          // F32: key length x heads x tokens
  ggml_tensor* keys;             // key length x positions x their own heads
  ggml_tensor* values;           // likewise
  ggml_tensor* mask;             // F16, 0 or -inf: positions x tokens
  ggml_tensor* sinks = nullptr;  // a score for each head, which takes weight and adds nothing
  float scale = 1;
  Scattering scattering;
};

// Value length x heads x tokens. It is ggml's flash attention if `set` is null or does not take the
// cache's type, or unless keys have an even length and values a multiple of 16.
ggml_tensor* attention_node(ggml_context* context, const KernelSet* set,
                            const AttentionInputs& inputs);

}  // namespace baton
