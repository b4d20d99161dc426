#pragma once

#include "runtime/model/layers/latent_attention.hpp"

namespace baton {

// A token's score is the weighted sum over the heads of max(0, query x key).
struct Indexer {
  Tensor queries;  // length x heads x tokens
  Tensor keys;     // length x 1 x tokens, unless a compressor makes them
  Tensor weights;  // heads x tokens
};

// For the tokens of one sequence. Each of its cached `rows` ends with an indexer's key.
Tensor scores_of(ggml_context* context, const Indexer& indexer, Tensor rows, Tensor mask,
                 int first_token);

// attend() for a latent, where each token attends only to the few that the layer's indexer scores
// highest. The indexer's key is cached at the end of the latent's row. Its queries come from
// `query_source`, and the rest from `x`. A layer that shares an indexer takes that one's picks.
Tensor attend_sparsely(LayerBuilder& b, QueryKeyValue heads, Tensor x, Tensor query_source);

// Likewise, where the indexer scores pools of consecutive tokens, and a token also attends to those
// that have not filled a pool yet. A row of the cache ends in the indexer's key, its gate, and the
// key of the pool that would end there, so it is never written again by a later token.
Tensor attend_by_pools(LayerBuilder& b, QueryKeyValue heads, Tensor x, Tensor query_source);

}  // namespace baton
