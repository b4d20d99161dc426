#pragma once

#include "runtime/model/layers/attention.hpp"

namespace baton {

// Multi-head latent attention. Each head's key and value are linear in one short latent, so the
// queries are taken into its space and all heads attend to the latent itself. Only that is cached,
// followed by the one rotated key that the heads share.

// Describes the layers with such a cache as having one head of keys and no values. Each key is
// followed by an indexer's, if the layer has its own.
void configure_latent_attention(Hyperparameters& model, std::int64_t indexer_length = 0);

// Throws InputError unless a part of the cache's row that is read alone is whole blocks.
void check_cached_part(const LayerBuilder& b, std::string_view what, std::int64_t length);

// What the queries are projected from: `x`, or its low-rank form if the layer has one.
Tensor query_source(LayerBuilder& b, Tensor x);

// The queries in the latent's space, and the latent as keys and as values.
QueryKeyValue project_latent(LayerBuilder& b, Tensor x, Tensor query_source);

// From attend()'s mixed latents to the heads' values, one row for each token.
Tensor latent_values(LayerBuilder& b, Tensor mixed);

// From attend()'s mixed latents to the layer's output, with `residual`, for the wanted rows.
Tensor latent_output(LayerBuilder& b, Tensor mixed, Tensor residual);

}  // namespace baton
