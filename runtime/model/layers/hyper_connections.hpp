#pragma once

#include <functional>

#include "runtime/model/layer_builder.hpp"

namespace baton {

// Hyper-connections keep several residual streams, side by side in each token's row. Each part of a
// layer reads a blend of them and adds its output to each, while they are mixed among themselves.
// All those weights depend on the token.

// Sets Hyperparameters::residual_streams.
void configure_hyper_connections(Hyperparameters& model);

// Every stream starts as `x`.
Tensor spread_to_streams(LayerBuilder& b, Tensor x);

// In place of x + part(x), through the weights "`name`_fn", "`name`_scale" and "`name`_base".
Tensor hyper_connected(LayerBuilder& b, std::string_view name, Tensor streams,
                       const std::function<Tensor(Tensor)>& part);

// A blend that depends on the token, through weights named as hyper_connected()'s.
Tensor blend_of_streams(LayerBuilder& b, std::string_view name, Tensor streams);

Tensor mean_of_streams(LayerBuilder& b, Tensor streams);

}  // namespace baton
