#pragma once

#include "runtime/kernels/delta_rule.hpp"
#include "runtime/model/layer_builder.hpp"

namespace baton {

// Of the convolution. Throws InputError if the cache cannot serve that many.
std::int64_t count_taps(const Settings& settings);

// From the "ssm." settings, with the taps of "ssm_conv1d".
DeltaRule read_delta_rule(LayerBuilder& b, DeltaRule::Sharing sharing);

// -exp(A) x softplus(x + bias) for each head, from "ssm_a" and "ssm_dt.bias".
Tensor log_decays(LayerBuilder& b, Tensor x);

// Runs each sequence through its state in the cache: head length x value heads x tokens.
// `inputs.earlier` is not read.
Tensor gated_delta(LayerBuilder& b, const DeltaRule& rule, const DeltaRule::Inputs& inputs);

}  // namespace baton
