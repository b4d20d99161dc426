#include "runtime/model/layers/gated_delta.hpp"

#include "runtime/model/layers/attention.hpp"
#include "runtime/model/recurrent_cache.hpp"

namespace baton {

std::int64_t count_taps(const Settings& settings) {
  const std::int64_t taps = settings.count("ssm.conv_kernel");
  if (taps < 2 || taps > recurrent_lead + 1)
    settings.refuse("ssm.conv_kernel", fmt::format("is not from 2 to {}", recurrent_lead + 1));
  return taps;
}

DeltaRule read_delta_rule(LayerBuilder& b, DeltaRule::Sharing sharing) {
  const Settings settings = b.settings();
  DeltaRule rule{.head_length = settings.count("ssm.state_size"),
                 .key_heads = settings.count("ssm.group_count"),
                 .value_heads = settings.count("ssm.time_step_rank"),
                 .sharing = sharing,
                 .epsilon = b.model().norm_epsilon};
  if (rule.value_heads % rule.key_heads != 0)
    settings.refuse("ssm.group_count", "does not divide the value heads");
  if (settings.count("ssm.inner_size") != rule.value_heads * rule.head_length)
    settings.refuse("ssm.inner_size", "does not make values as long as keys");
  rule.taps = {b.parts().weights.get(b.full_name("ssm_conv1d"),
                                     {count_taps(settings), rule.channels()}, WeightUse::vector,
                                     b.place().dense)};
  return rule;
}

Tensor log_decays(LayerBuilder& b, Tensor x) {
  Tensor biased = b.add(x, b.vector(b.full_name("ssm_dt", "bias"), x->ne[0]));
  return ggml_mul(b.context(), ggml_softplus(b.context(), biased),
                  b.vector(fmt::format("blk.{}.ssm_a", b.layer()), x->ne[0]));
}

Tensor gated_delta(LayerBuilder& b, const DeltaRule& rule, const DeltaRule::Inputs& inputs) {
  const GraphParts& parts = b.parts();
  ggml_context* context = b.context();
  const auto states = parts.recurrent.layer(b.layer(), rule, b.place().dense);
  std::vector<Tensor> outputs;
  int first_token = 0;
  int first_row = 0;
  for (const StepShape::Sequence& sequence : parts.shape.sequences) {
    const auto own = [&](Tensor all) {
      return some_rows(context, all, first_token, sequence.count);
    };
    Tensor rows =
        some_columns(context, parts.inputs.ring_rows, first_row, recurrent_lead + sequence.count);
    std::ranges::copy(
        states[sequence.slot].run(
            context, parts.graph,
            {nullptr, own(inputs.mixed), own(inputs.decays), own(inputs.rates)}, rows),
        std::back_inserter(outputs));
    first_token += sequence.count;
    first_row += recurrent_lead + sequence.count;
  }
  return join_sequences(context, outputs);
}

}  // namespace baton
