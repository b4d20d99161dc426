#pragma once

#include "runtime/model/layers/attention.hpp"

namespace baton {

// DeepSeek V4's attention. All heads share one key, which is also the value. A token sees those of
// its window and, in most layers, one more for each finished pool of tokens since the start: every
// pool of 128, or the pools of 4 that an indexer picks.
//
// A token's row in the ring holds its key and then what it gives to each compressor. A pool is made
// from those rows alone, so a cache that has gone back or has moved needs no other state.

// Checks the caches, and gives the layers with pools their own RoPE.
void configure_compressed_attention(Hyperparameters& model);

// The heads' values: length x heads x tokens.
Tensor compressed_attention(LayerBuilder& b, Tensor x);

}  // namespace baton
