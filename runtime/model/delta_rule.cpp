#include "runtime/model/delta_rule.hpp"

#include <cmath>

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

}  // namespace

Tensor some_rows(ggml_context* context, Tensor all, std::int64_t first, std::int64_t count) {
  if (count == all->ne[1]) return all;
  return ggml_view_2d(context, all, all->ne[0], count, all->nb[1], first * all->nb[1]);
}

Tensor some_columns(ggml_context* context, Tensor all, std::int64_t first, std::int64_t count) {
  return ggml_view_2d(context, all, count, all->ne[1], all->nb[1], first * all->nb[0]);
}

DeltaRule::Result DeltaRule::apply(ggml_context* context, const Inputs& inputs,
                                   Tensor state) const {
  const std::int64_t tokens = inputs.mixed->ne[1];
  const std::size_t head_bytes = head_length * sizeof(float);
  const auto heads = [&](Tensor all, std::size_t token_bytes, std::int64_t first,
                         std::int64_t count) {
    return ggml_view_3d(context, all, head_length, count, tokens, head_bytes, token_bytes,
                        first * head_bytes);
  };
  Tensor series = ggml_concat(context, ggml_transpose(context, inputs.earlier),
                              ggml_transpose(context, inputs.mixed), 0);
  Tensor mixed = ggml_silu(context, convolve(context, series, taps));
  Tensor both = unit_length(context, heads(mixed, mixed->nb[1], 0, 2 * key_heads), epsilon);
  if (sharing == Sharing::in_groups && key_heads < value_heads)
    both = repeat_each(context, both, value_heads / key_heads);
  const std::int64_t each = both->ne[1] / 2;

  // The result holds the outputs and then the state.
  Tensor packed = ggml_gated_delta_net_ext(
      context, heads(both, both->nb[2], 0, each), heads(both, both->nb[2], each, each),
      heads(mixed, mixed->nb[1], 2 * key_heads, value_heads),
      by_head(context, inputs.decays, value_heads), by_head(context, inputs.rates, value_heads),
      state, nullptr, nullptr, nullptr, nullptr, false);
  return {heads(packed, packed->nb[1], 0, value_heads),
          ggml_view_3d(context, packed, head_length, head_length, value_heads, state->nb[1],
                       state->nb[2], tokens * packed->nb[1])};
}

}  // namespace baton
