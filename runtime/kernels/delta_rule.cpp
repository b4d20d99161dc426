#include "runtime/kernels/delta_rule.hpp"

#include <cmath>

#include "base/error.hpp"
#include "runtime/kernels/custom_node.hpp"

namespace baton {
namespace {

using Tensor = ggml_tensor*;

// One row for each head and token, packed as ggml's kernel wants its gates.
Tensor by_head(ggml_context* context, Tensor rows, std::int64_t heads) {
  if (!ggml_is_contiguous(rows)) rows = ggml_cont(context, rows);
  return ggml_reshape_3d(context, rows, rows->ne[0] / heads, heads, rows->ne[1]);
}

Tensor unit_length(ggml_context* context, Tensor heads, float epsilon) {
  const auto length = static_cast<float>(heads->ne[0]);
  return ggml_scale(context, ggml_rms_norm(context, heads, epsilon / length),
                    1 / std::sqrt(length));
}

Tensor repeat_each(ggml_context* context, Tensor heads, std::int64_t times) {
  const auto [length, count, tokens, one] = heads->ne;
  Tensor repeated =
      ggml_repeat_4d(context, ggml_reshape_4d(context, heads, length, one, count, tokens), length,
                     times, count, tokens);
  return ggml_reshape_3d(context, repeated, length, times * count, tokens);
}

// `series` has a row for each channel.
Tensor convolve(ggml_context* context, Tensor series, const std::vector<Tensor>& runs) {
  Tensor all = nullptr;
  for (Tensor taps : runs) {
    const std::int64_t channels = ggml_nrows(taps);
    Tensor run = ggml_ssm_conv(
        context, some_rows(context, series, all != nullptr ? all->ne[0] : 0, channels),
        ggml_reshape_2d(context, taps, taps->ne[0], channels));
    all = all != nullptr ? ggml_concat(context, all, run, 0) : run;
  }
  return all;
}

Tensor ggml_advance(ggml_context* context, ggml_cgraph& graph, const DeltaRule& rule,
                    const DeltaRule::Inputs& inputs, Tensor before, Tensor after) {
  const std::int64_t head_length = rule.head_length;
  const std::int64_t key_heads = rule.key_heads;
  const std::int64_t value_heads = rule.value_heads;
  const std::int64_t tokens = inputs.mixed->ne[1];
  const std::size_t head_bytes = head_length * sizeof(float);
  const auto heads = [&](Tensor all, std::size_t token_bytes, std::int64_t first,
                         std::int64_t count) {
    return ggml_view_3d(context, all, head_length, count, tokens, head_bytes, token_bytes,
                        first * head_bytes);
  };
  Tensor series = ggml_concat(context, ggml_transpose(context, inputs.earlier),
                              ggml_transpose(context, inputs.mixed), 0);
  Tensor mixed = ggml_silu(context, convolve(context, series, rule.taps));
  Tensor both = unit_length(context, heads(mixed, mixed->nb[1], 0, 2 * key_heads), rule.epsilon);
  if (rule.sharing == DeltaRule::Sharing::in_groups && key_heads < value_heads)
    both = repeat_each(context, both, value_heads / key_heads);
  const std::int64_t each = both->ne[1] / 2;

  // The result holds the outputs and then the state.
  Tensor packed = ggml_gated_delta_net_ext(
      context, heads(both, both->nb[2], 0, each), heads(both, both->nb[2], each, each),
      heads(mixed, mixed->nb[1], 2 * key_heads, value_heads),
      by_head(context, inputs.decays, value_heads), by_head(context, inputs.rates, value_heads),
      before, nullptr, nullptr, nullptr, nullptr, false);
  Tensor state = ggml_view_3d(context, packed, head_length, head_length, value_heads, before->nb[1],
                              before->nb[2], tokens * packed->nb[1]);
  ggml_build_forward_expand(&graph, ggml_cpy(context, state, after));
  return heads(packed, packed->nb[1], 0, value_heads);
}

struct Advance {
  enum Source { earlier, mixed, decays, rates, before, after, first_taps };

  void operator()(const ggml_tensor& result, NodeThread thread) const {
    const std::int64_t length = result.ne[0];
    const auto series = [&](Source source, std::int64_t column) {
      const ggml_tensor& all = *result.src[source];
      return DeltaHead::Series{row_of<float>(all, 0) + column, all.nb[1] / sizeof(float)};
    };
    const auto convolved = [&](std::int64_t head) {
      const Tensor* taps = &result.src[first_taps];
      std::int64_t channel = head * length;
      for (; channel >= ggml_nrows(*taps); ++taps) channel -= ggml_nrows(*taps);
      return DeltaHead::Convolved{series(earlier, head * length), series(mixed, head * length),
                                  row_of<float>(**taps, channel)};
    };
    const auto [begin, end] = thread.share(result.ne[1]);
    for (std::int64_t head = begin; head < end; ++head) {
      const std::int64_t key = in_groups ? head / (result.ne[1] / key_heads) : head % key_heads;
      set->recur({static_cast<int>(length),
                  static_cast<int>(result.src[first_taps]->ne[0]),
                  static_cast<int>(result.ne[2]),
                  epsilon,
                  decays_by_channel,
                  convolved(key),
                  convolved(key_heads + key),
                  convolved(2 * key_heads + head),
                  series(decays, decays_by_channel ? head * length : head),
                  series(rates, head),
                  {row_of<float>(result, head), result.nb[2] / sizeof(float)},
                  row_of<float>(*result.src[before], 0, head),
                  row_of<float>(*result.src[after], 0, head)});
    }
  }

  const KernelSet* set;
  std::int64_t key_heads;
  bool in_groups;
  bool decays_by_channel;
  float epsilon;
};

}  // namespace

Tensor DeltaRule::advance(ggml_context* context, ggml_cgraph& graph, const KernelSet* set,
                          const Inputs& inputs, Tensor before, Tensor after) const {
  if (set == nullptr || head_length % 16 != 0 || head_length > most_delta_length)
    return ggml_advance(context, graph, *this, inputs, before, after);
  BATON_ASSERT(taps.front()->ne[0] <= most_delta_taps);
  std::vector sources{inputs.earlier, inputs.mixed, inputs.decays, inputs.rates, before, after};
  for (const ggml_tensor* source : sources) BATON_ASSERT(source->nb[0] == sizeof(float));
  sources.insert(sources.end(), taps.begin(), taps.end());
  Tensor outputs = custom_node(
      context, {head_length, value_heads, inputs.mixed->ne[1]}, sources,
      Advance{set, key_heads, sharing == Sharing::in_groups, decays_by_channel, epsilon});
  ggml_build_forward_expand(&graph, outputs);
  return outputs;
}

}  // namespace baton
