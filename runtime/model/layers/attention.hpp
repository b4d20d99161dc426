#pragma once

#include <functional>

#include "runtime/kernels/attention_node.hpp"
#include "runtime/model/layer_builder.hpp"

namespace baton {

enum class RopePairs { adjacent, halves };

struct QueryKeyValue {
  Tensor queries;  // head length x heads x tokens, as are the others
  Tensor keys;
  Tensor values;
};

// For attention to only `kept` rows of the cache. Where a sequence has more, `narrow` gets its
// cached keys, which may run on past the queries' length, and gives a mask that hides the rest.
struct Sparsity {
  int kept = 0;
  std::function<Tensor(Tensor keys, Tensor mask, int first_token)> narrow;
};

// Throws InputError if the layer has no attention.
const AttentionSettings& attention_settings(const LayerBuilder& b);

// From separate matrices or a fused one. A layer that borrows a cache has only queries.
QueryKeyValue project_heads(LayerBuilder& b, Tensor x);

Tensor rope(LayerBuilder& b, Tensor heads, RopePairs pairs);

// Stores the keys and values, and attends within each sequence and the layer's window. One row for
// each token.
Tensor attend(LayerBuilder& b, const QueryKeyValue& heads, const Sparsity& sparsity = {});

// For the sequence that starts at `first_token`: its queries on these rows, as far as `mask` shows
// them. Value length x heads x its tokens.
Tensor attend_to_rows(LayerBuilder& b, const QueryKeyValue& rows, Tensor mask, int first_token,
                      const Scattering& scattering);

// attend(), the output projection and `residual`, for the wanted rows.
Tensor attention(LayerBuilder& b, const QueryKeyValue& heads, Tensor residual);

// One part for each sequence, with tokens along the third dimension.
Tensor join_sequences(ggml_context* context, std::span<const Tensor> parts);

}  // namespace baton
