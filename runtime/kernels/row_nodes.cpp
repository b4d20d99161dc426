#include "runtime/kernels/row_nodes.hpp"

#include "base/error.hpp"
#include "runtime/kernels/custom_node.hpp"

namespace baton {
namespace {

using Tensor = ggml_tensor*;

bool has_plain_rows(const ggml_tensor* tensor) {
  return tensor->type == GGML_TYPE_F32 && tensor->nb[0] == sizeof(float) && tensor->ne[3] == 1;
}

// Calls visit(row, plane) for the thread's share of the result.
void for_own_rows(const ggml_tensor& result, NodeThread thread, auto visit) {
  const auto [begin, end] = thread.share(ggml_nrows(&result));
  for (std::int64_t at = begin; at < end; ++at) visit(at % result.ne[1], at / result.ne[1]);
}

Tensor ggml_mix(ggml_context* context, Tensor rows, Tensor weights) {
  Tensor each =
      ggml_mul(context, rows, ggml_reshape_3d(context, weights, 1, rows->ne[1], rows->ne[2]));
  const auto term = [&](std::int64_t which) {
    return ggml_view_2d(context, each, each->ne[0], each->ne[2], each->nb[2], which * each->nb[1]);
  };
  Tensor sum = term(0);
  for (std::int64_t which = 1; which < each->ne[1]; ++which)
    sum = ggml_add(context, sum, term(which));
  return sum;
}

}  // namespace

Tensor norm_node(ggml_context* context, const KernelSet* set, Tensor x, float epsilon,
                 Tensor gains) {
  if (set == nullptr) {
    Tensor normed = ggml_rms_norm(context, x, epsilon);
    return gains != nullptr ? ggml_mul(context, normed, gains) : normed;
  }
  BATON_ASSERT(has_plain_rows(x) && (gains == nullptr || ggml_nelements(gains) == x->ne[0]));
  const auto normalise = [set, epsilon](const ggml_tensor& result, NodeThread thread) {
    const float* each = result.src[1] != nullptr ? row_of<float>(*result.src[1], 0) : nullptr;
    for_own_rows(result, thread, [&](std::int64_t row, std::int64_t plane) {
      const float* input = row_of<float>(*result.src[0], row, plane);
      set->normalise({input, input + result.ne[0]}, epsilon, each,
                     row_of<float>(result, row, plane));
    });
  };
  return custom_node(context, {x->ne[0], x->ne[1], x->ne[2]}, {x, gains}, normalise);
}

Tensor mix_node(ggml_context* context, const KernelSet* set, Tensor rows, Tensor weights) {
  if (set == nullptr) return ggml_mix(context, rows, weights);
  BATON_ASSERT(has_plain_rows(rows) && has_plain_rows(weights) && weights->ne[0] == rows->ne[1] &&
               weights->ne[1] == rows->ne[2]);
  const auto mix = [set](const ggml_tensor& result, NodeThread thread) {
    std::vector<WeightedRow> terms(result.src[0]->ne[1]);
    for_own_rows(result, thread, [&](std::int64_t token, std::int64_t /*plane*/) {
      const float* each = row_of<float>(*result.src[1], token);
      for (std::int64_t i = 0; i < std::ssize(terms); ++i)
        terms[i] = {row_of<float>(*result.src[0], i, token), each[i]};
      set->add_rows(terms, result.ne[0], row_of<float>(result, token));
    });
  };
  return custom_node(context, {rows->ne[0], rows->ne[2], 1}, {rows, weights}, mix);
}

Tensor scale_node(ggml_context* context, const KernelSet* set, Tensor x, Tensor factors) {
  const std::int64_t rows = ggml_nrows(x);
  Tensor scaled = mix_node(context, set, ggml_reshape_3d(context, x, x->ne[0], 1, rows),
                           ggml_reshape_2d(context, factors, 1, rows));
  return ggml_reshape(context, scaled, x);
}

Tensor remix_node(ggml_context* context, const KernelSet* set, Tensor x, Tensor streams,
                  Tensor shares, Tensor mixing) {
  if (set == nullptr) return ggml_dsv4_hc_post(context, x, streams, shares, mixing);
  BATON_ASSERT(has_plain_rows(x) && has_plain_rows(streams) && has_plain_rows(shares) &&
               has_plain_rows(mixing) && x->ne[0] == streams->ne[0] && x->ne[1] == streams->ne[2]);
  const auto remix = [set](const ggml_tensor& result, NodeThread thread) {
    std::vector<WeightedRow> terms(result.ne[1] + 1);
    for_own_rows(result, thread, [&](std::int64_t to, std::int64_t token) {
      for (std::int64_t from = 0; from < result.ne[1]; ++from) {
        terms[from] = {row_of<float>(*result.src[1], from, token),
                       row_of<float>(*result.src[3], from, token)[to]};
      }
      terms.back() = {row_of<float>(*result.src[0], token),
                      row_of<float>(*result.src[2], token)[to]};
      set->add_rows(terms, result.ne[0], row_of<float>(result, to, token));
    });
  };
  return custom_node(context, {streams->ne[0], streams->ne[1], streams->ne[2]},
                     {x, streams, shares, mixing}, remix);
}

}  // namespace baton
