#pragma once

#include "runtime/model/layers/feed_forward.hpp"

namespace baton {

struct ExpertChoice {
  Tensor experts;  // choices x tokens
  Tensor weights;  // likewise
};

// For the architectures whose files say which gate they have and whether it normalises.
void configure_gate(Hyperparameters& model, Routing::Gate usual);

// Through "ffn_gate_inp", as the model's Routing says. "exp_probs_b.bias", if the layer has it,
// sways the choice but not the weights.
ExpertChoice choose_experts(LayerBuilder& b, Tensor x);

// Likewise, from what the router has put out.
ExpertChoice choose_by_scores(LayerBuilder& b, Tensor scores);

// The layer's "ffn_gate_tid2eid" lists each token's experts, and the router only weighs them.
ExpertChoice choose_by_token(LayerBuilder& b, Tensor x);

// The weighted sum of the chosen experts, resident or paged as the layer's place says.
Tensor mix_experts(LayerBuilder& b, Tensor x, const ExpertChoice& choice,
                   const FeedForwardStyle& style = {});

// Both of those if the layer has a router, and else its dense network.
Tensor feed_forward(LayerBuilder& b, Tensor x, const FeedForwardStyle& style = {});

// feed_forward(), and beside routed experts the shared ones that every token goes through.
Tensor feed_forward_with_shared(LayerBuilder& b, Tensor x, const FeedForwardStyle& style = {});

}  // namespace baton
