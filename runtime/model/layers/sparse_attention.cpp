#include "runtime/model/layers/sparse_attention.hpp"

#include <cmath>

namespace baton {
namespace {

constexpr float indexer_epsilon = 1e-6F;  // which files do not record

// A token's score is the weighted sum over the heads of max(0, query x key).
struct Indexer {
  Tensor queries;  // length x heads x tokens
  Tensor keys;     // length x 1 x tokens
  Tensor weights;  // heads x tokens
};

Indexer project_indexer(LayerBuilder& b, Tensor x, Tensor query_source) {
  ggml_context* context = b.context();
  const Settings settings = b.settings();
  const std::int64_t heads = settings.count("attention.indexer.head_count");
  const std::int64_t length = settings.count("attention.indexer.key_length");
  if (length < b.model().attention[b.layer()].rope.dims)
    settings.refuse("attention.indexer.key_length", "is less than RoPE's dimensions");
  const auto rotated = [&](Tensor rows, std::int64_t count) {
    return rope(b, ggml_reshape_3d(context, rows, length, count, x->ne[1]), RopePairs::adjacent);
  };
  Tensor keys = ggml_norm(context, b.linear("indexer.attn_k", x, length), indexer_epsilon);
  keys = b.add(ggml_mul(context, keys, b.vector(b.full_name("indexer.k_norm"), length)),
               b.vector(b.full_name("indexer.k_norm", "bias"), length));
  return {rotated(b.linear("indexer.attn_q_b", query_source, length * heads), heads),
          rotated(keys, 1),
          ggml_scale(context, b.linear("indexer.proj", x, heads),
                     1 / std::sqrt(static_cast<float>(length * heads)))};
}

// For the tokens of one sequence, whose cache is `rows`.
Tensor scores_of(ggml_context* context, const Indexer& indexer, Tensor rows, Tensor mask,
                 int first_token) {
  const auto [queries, new_keys, weights] = indexer;
  const std::int64_t length = new_keys->ne[0];
  const std::int64_t tokens = mask->ne[1];
  return ggml_lightning_indexer(
      context,
      ggml_view_3d(context, queries, length, queries->ne[1], tokens, queries->nb[1], queries->nb[2],
                   first_token * queries->nb[2]),
      ggml_view_3d(context, rows, length, 1, rows->ne[1], rows->nb[1], rows->nb[1],
                   ggml_row_size(rows->type, rows->ne[0] - length)),
      ggml_view_2d(context, weights, weights->ne[0], tokens, weights->nb[1],
                   first_token * weights->nb[1]),
      mask);
}

// Some files repeat the indexer in the layers that share it, where it is never loaded.
void check_spare_indexer(LayerBuilder& b, Tensor query_source) {
  const std::int64_t heads = b.settings().count("attention.indexer.head_count");
  const std::int64_t length = b.settings().count("attention.indexer.key_length");
  Weights& weights = b.parts().weights;
  weights.check(b.full_name("indexer.attn_q_b"), {query_source->ne[0], length * heads});
  weights.check(b.full_name("indexer.attn_k"), {b.model().width, length});
  weights.check(b.full_name("indexer.proj"), {b.model().width, heads});
  for (const char* part : {"weight", "bias"})
    weights.check(b.full_name("indexer.k_norm", part), {length});
}

Tensor attend_as_picked(LayerBuilder& b, const QueryKeyValue& heads, int picker, int kept) {
  const GraphParts& parts = b.parts();
  if (!parts.picks.contains(picker)) {
    throw InputError("layer {} shares layer {}'s indexer, so no cut may come between them",
                     b.layer(), picker);
  }
  const auto picked = [&](Tensor, Tensor, int first_token) {
    return parts.picks[picker].at(first_token);
  };
  return attend(b, heads, {kept, picked});
}

}  // namespace

Tensor attend_sparsely(LayerBuilder& b, QueryKeyValue heads, Tensor x, Tensor query_source) {
  const auto kept = static_cast<int>(b.settings().count("attention.indexer.top_k"));
  if (const auto picker = b.model().caches[b.layer()].picked_by) {
    if (b.has("indexer.attn_k")) check_spare_indexer(b, query_source);
    return attend_as_picked(b, heads, *picker, kept);
  }
  ggml_context* context = b.context();
  const Indexer indexer = project_indexer(b, x, query_source);
  check_cached_part(b, "an indexer's key", indexer.keys->ne[0]);
  heads.keys = ggml_concat(context, heads.keys, indexer.keys, 0);
  auto& picks = b.parts().picks[b.layer()];
  const auto best_rows = [&](Tensor rows, Tensor mask, int first_token) {
    Tensor best = ggml_top_k(context, scores_of(context, indexer, rows, mask, first_token), kept);
    return picks[first_token] = ggml_top_k_mask(context, mask, best, nullptr, nullptr, nullptr);
  };
  return attend(b, heads, {kept, best_rows});
}

}  // namespace baton
