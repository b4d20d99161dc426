#include "runtime/model/layers/routed_feed_forward.hpp"

#include <limits>

#include "runtime/kernels/row_nodes.hpp"
#include "runtime/model/paging/paged_experts.hpp"

namespace baton {
namespace {

// The smallest normal f16, which keeps a sum of weights from being 0.
constexpr float least_weight_sum = 0x1p-14F;

// Picks from each row of `values` the columns that the same row of `columns` lists.
Tensor pick(ggml_context* context, Tensor values, Tensor columns) {
  return ggml_get_rows(
      context, ggml_reshape_4d(context, values, 1, values->ne[0], values->ne[1], values->ne[2]),
      columns);
}

// A group is as good as its best two experts together.
Tensor within_best_groups(ggml_context* context, Tensor scores, const Routing& routing) {
  const std::int64_t tokens = scores->ne[1];
  if (tokens == 0) return scores;  // a last layer without outputs; ggml_set_rows would divide by it
  Tensor grouped =
      ggml_reshape_3d(context, scores, routing.experts / routing.groups, routing.groups, tokens);
  Tensor best_two = pick(context, grouped, ggml_argsort_top_k(context, grouped, 2));
  Tensor merit =
      ggml_sum_rows(context, ggml_reshape_3d(context, best_two, 2, routing.groups, tokens));
  Tensor kept = ggml_argsort_top_k(context, ggml_reshape_2d(context, merit, routing.groups, tokens),
                                   static_cast<int>(routing.groups_used));
  Tensor none = ggml_fill(context, grouped, -std::numeric_limits<float>::infinity());
  Tensor masked = ggml_set_rows(context, none, ggml_get_rows(context, grouped, kept), kept);
  return ggml_reshape_2d(context, masked, routing.experts, tokens);
}

Tensor route(LayerBuilder& b, Tensor x) {
  const std::int64_t experts = b.model().routing.experts;
  if (experts == 0) b.settings().refuse("expert_count", "is 0, but a layer has a router");
  return b.linear("ffn_gate_inp", x, experts);
}

Tensor gated(ggml_context* context, Tensor scores, Routing::Gate gate) {
  using enum Routing::Gate;
  if (gate == softmax) return ggml_soft_max(context, scores);
  if (gate == sigmoid) return ggml_sigmoid(context, scores);
  return gate == root_of_softplus ? ggml_sqrt(context, ggml_softplus(context, scores)) : scores;
}

ExpertChoice weighed(ggml_context* context, Tensor experts, Tensor scores, const Routing& routing) {
  const std::int64_t tokens = scores->ne[1];
  Tensor weights = ggml_reshape_2d(context, pick(context, scores, experts), routing.used, tokens);
  if (routing.gate == Routing::Gate::softmax_of_chosen) weights = ggml_soft_max(context, weights);
  if (routing.normalises) {
    Tensor sum = ggml_clamp(context, ggml_sum_rows(context, weights), least_weight_sum,
                            std::numeric_limits<float>::infinity());
    weights = ggml_div(context, weights, sum);
  }
  if (routing.scale != 1) weights = ggml_scale(context, weights, routing.scale);
  return {experts, weights};
}

ExpertNetwork::Projection projection(LayerBuilder& b, std::string_view name, std::int64_t inputs,
                                     std::int64_t outputs, InnerScales scales) {
  Weights& weights = b.parts().weights;
  const Backend& backend = b.place().experts;
  const std::int64_t experts = b.model().routing.experts;
  const WeightShape shape{inputs, outputs, b.model().own_experts.size()};
  // ggml would take a stack of one for a plain matrix, and repack it so.
  const WeightUse use = shape.stacked > 1 ? WeightUse::matrix : WeightUse::packed_table;
  ExpertNetwork::Projection made{&weights.check(b.full_name(name), shape)};
  weights.dismiss(b.full_name(name, "input_scale"));
  if (b.place().pager == nullptr)
    made.matrices = weights.get(b.full_name(name), shape, use, backend);
  if (takes_scale(b, name, scales))
    made.scales = weights.get(b.full_name(name, "scale"), {experts}, WeightUse::vector, backend);
  if (b.find(name, "bias") != nullptr) {
    made.biases =
        weights.get(b.full_name(name, "bias"), {outputs, experts}, WeightUse::vector, backend);
  }
  return made;
}

ExpertNetwork network_of(LayerBuilder& b, const FeedForwardStyle& style) {
  const std::int64_t width = b.model().width;
  const bool is_fused = b.has("ffn_gate_up_exps");
  const std::int64_t inner =
      is_fused ? b.outputs_of("ffn_gate_up_exps") / 2 : b.outputs_of("ffn_up_exps");
  ExpertNetwork network{.activation = style.activation,
                        .kernels = b.place().experts.kernels(),
                        .first_expert = static_cast<int>(b.model().own_experts.begin)};
  const auto add = [&](std::string_view name, std::int64_t inputs, std::int64_t outputs) {
    network.projections.push_back(projection(b, name, inputs, outputs, style.scales));
  };
  if (is_fused) {
    add("ffn_gate_up_exps", width, 2 * inner);
  } else {
    add("ffn_up_exps", width, inner);  // first, as the others' size comes from it
    add("ffn_gate_exps", width, inner);
    std::swap(network.projections[0], network.projections[1]);
  }
  add("ffn_down_exps", inner, width);
  return network;
}

// ggml's CUDA back end takes neither a place of -1 nor one place twice for a token. So each choice
// goes as a token of its own, and the first expert stands in for those of other members.
Tensor apply_singly(ggml_context* context, const ExpertNetwork& network, Tensor x, Tensor experts,
                    Tensor places) {
  const std::int64_t width = x->ne[0];
  const std::int64_t used = places->ne[0];
  const std::int64_t tokens = x->ne[1];
  const auto in_rows = [&](Tensor all, std::int64_t length) {
    return ggml_reshape_2d(context, all, length, used * tokens);
  };
  Tensor copies = ggml_repeat_4d(context, ggml_reshape_3d(context, x, width, 1, tokens), width,
                                 used, tokens, 1);
  Tensor each =
      network.apply(context, in_rows(copies, width), in_rows(experts, 1), in_rows(places, 1));
  return ggml_reshape_3d(context, each, width, used, tokens);
}

}  // namespace

void configure_gate(Hyperparameters& model, Routing::Gate usual) {
  using enum Routing::Gate;
  const std::array by_number{usual, softmax, sigmoid, softmax_of_chosen};
  const std::int64_t number = model.settings.count_or_zero("expert_gating_func");
  if (number >= std::ssize(by_number))
    model.settings.refuse("expert_gating_func", fmt::format("is {}, an unknown gate", number));
  model.routing.gate = by_number[number];
  model.routing.normalises = model.settings.flag("expert_weights_norm", false);
}

ExpertChoice choose_experts(LayerBuilder& b, Tensor x) { return choose_by_scores(b, route(b, x)); }

ExpertChoice choose_by_scores(LayerBuilder& b, Tensor scores) {
  const Routing& routing = b.model().routing;
  ggml_context* context = b.context();
  scores = gated(context, scores, routing.gate);
  Tensor merit = b.biased("exp_probs_b", scores);
  if (routing.groups > 1) merit = within_best_groups(context, merit, routing);
  return weighed(context, ggml_argsort_top_k(context, merit, static_cast<int>(routing.used)),
                 scores, routing);
}

ExpertChoice choose_by_token(LayerBuilder& b, Tensor x) {
  const Routing& routing = b.model().routing;
  ggml_context* context = b.context();
  Tensor scores = gated(context, route(b, x), routing.gate);
  Tensor table = b.parts().weights.choices(b.full_name("ffn_gate_tid2eid"),
                                           {routing.used, b.model().vocabulary}, routing.experts,
                                           b.place().dense);
  Tensor experts = b.wanted_rows(ggml_get_rows(context, table, b.parts().inputs.tokens));
  return weighed(context, experts, scores, routing);
}

Tensor mix_experts(LayerBuilder& b, Tensor x, const ExpertChoice& choice,
                   const FeedForwardStyle& style) {
  ggml_context* context = b.context();
  const ExpertNetwork network = network_of(b, style);
  PagedExperts* pager = b.place().pager;
  const auto apply = [&](Tensor places) {
    return pager != nullptr ? pager->apply(context, b.layer(), network, x, places)
                            : network.apply(context, x, choice.experts, places);
  };
  if (!b.is_divided("ffn_down_exps"))
    return mix_node(context, network.kernels, apply(choice.experts), choice.weights);

  Tensor listed = ggml_cont_1d(context, choice.experts, ggml_nelements(choice.experts));
  const auto of_each = [&](Tensor by_expert) {
    return ggml_reshape(context, ggml_get_rows(context, by_expert, listed), choice.weights);
  };
  const StepInputs& inputs = b.parts().inputs;
  const bool can_skip = pager != nullptr || network.kernels != nullptr;
  const OwnInputs& own = can_skip ? inputs.own_experts : inputs.own_experts_or_first;
  Tensor places = of_each(own.places);
  Tensor each = can_skip ? apply(places) : apply_singly(context, network, x, listed, places);
  Tensor weights = ggml_mul(context, choice.weights, of_each(own.gains));
  return b.summed(mix_node(context, network.kernels, each, weights));
}

Tensor feed_forward(LayerBuilder& b, Tensor x, const FeedForwardStyle& style) {
  return b.has("ffn_gate_inp") ? mix_experts(b, x, choose_experts(b, x), style)
                               : gated_feed_forward(b, x, style);
}

Tensor feed_forward_with_shared(LayerBuilder& b, Tensor x, const FeedForwardStyle& style) {
  Tensor y = feed_forward(b, x, style);
  const bool shares =
      b.has("ffn_up_shexp") ||
      (b.has("ffn_gate_inp") && b.settings().count_or_zero("expert_shared_count") > 0);
  return shares ? b.add(y, gated_feed_forward(b, x, {style.activation, style.scales, "_shexp"}))
                : y;
}

}  // namespace baton
