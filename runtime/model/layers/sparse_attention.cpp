#include "runtime/model/layers/sparse_attention.hpp"

#include <cmath>

#include "runtime/kernels/tensor_parts.hpp"

namespace baton {
namespace {

constexpr float indexer_epsilon = 1e-6F;  // which glm-dsa's files do not record

// Positions are reckoned with in floats, which must resolve half of one in a pool.
constexpr int most_pooled_context = 1 << 22;
constexpr std::int64_t largest_pool = 256;

Indexer project_indexer(LayerBuilder& b, Tensor x, Tensor query_source, float epsilon) {
  ggml_context* context = b.context();
  const Settings settings = b.settings();
  const std::int64_t heads = settings.count("attention.indexer.head_count");
  const std::int64_t length = settings.count("attention.indexer.key_length");
  if (length < b.model().attention[b.layer()].rope.dims)
    settings.refuse("attention.indexer.key_length", "is less than RoPE's dimensions");
  const auto rotated = [&](Tensor rows, std::int64_t count) {
    return rope(b, ggml_reshape_3d(context, rows, length, count, x->ne[1]), RopePairs::adjacent);
  };
  Tensor keys = ggml_norm(context, b.linear("indexer.attn_k", x, length), epsilon);
  keys = b.add(ggml_mul(context, keys, b.vector(b.full_name("indexer.k_norm"), length)),
               b.vector(b.full_name("indexer.k_norm", "bias"), length));
  return {rotated(b.linear("indexer.attn_q_b", query_source, length * heads), heads),
          rotated(keys, 1),
          ggml_scale(context, b.linear("indexer.proj", x, heads),
                     1 / std::sqrt(static_cast<float>(length * heads)))};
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

int pool_size(const LayerBuilder& b) {
  const Settings settings = b.settings();
  const std::int64_t size = settings.count("attention.indexer.kpool");
  if (size < 2 || size > largest_pool)
    settings.refuse("attention.indexer.kpool", fmt::format("is not from 2 to {}", largest_pool));
  if (settings.count("attention.indexer.top_k") % size != 0)
    settings.refuse("attention.indexer.top_k", "is not a whole number of pools");
  if (!settings.flag("attention.indexer.kpool_select_tail", true))
    settings.refuse("attention.indexer.kpool_select_tail", "is false, which is not implemented");
  if (b.parts().workload.context > most_pooled_context)
    throw InputError("context is above this model's limit of {}", most_pooled_context);
  return static_cast<int>(size);
}

// As floats, 1 x tokens.
Tensor positions_of(const LayerBuilder& b, int first_token, std::int64_t tokens) {
  Tensor own = some_columns(b.context(), b.parts().inputs.positions, first_token, tokens);
  return ggml_reshape_2d(b.context(), ggml_cast(b.context(), own, GGML_TYPE_F32), 1, tokens);
}

// For each of `starts`, `count` row numbers from it on. Those below 0 become 0.
Tensor rows_from(ggml_context* context, Tensor starts, int count) {
  Tensor rows = ggml_add(context, ggml_repeat_4d(context, starts, count, starts->ne[1], 1, 1),
                         ggml_arange(context, 0, static_cast<float>(count), 1));
  return ggml_cast(context, ggml_relu(context, rows), GGML_TYPE_I32);
}

// Stores each token's key and gate, which start at `column` of its row, and reads back those of
// the `size` tokens that end with it: their length x size x tokens.
Tensor latest_members(LayerBuilder& b, Tensor members, std::int64_t column, int size) {
  ggml_context* context = b.context();
  const GraphParts& parts = b.parts();
  const CacheInputs& inputs = parts.inputs.caches.at(0);
  const std::int64_t length = members->ne[0];
  Tensor cache = parts.cache.layer(b.layer(), b.place().dense).keys;
  Tensor kept = ggml_view_2d(context, cache, length, cache->ne[1], cache->nb[1],
                             ggml_row_size(cache->type, column));
  Tensor rows = ggml_reshape_2d(context, members, length, parts.shape.tokens);
  ggml_build_forward_expand(&parts.graph, ggml_set_rows(context, kept, rows, inputs.rows));

  std::vector<Tensor> read;
  for (int first_token = 0; const StepShape::Sequence& own : parts.shape.sequences) {
    Tensor starts = ggml_scale_bias(context, positions_of(b, first_token, own.count), 1,
                                    static_cast<float>(1 - size));
    Tensor wanted =
        ggml_reshape_1d(context, rows_from(context, starts, size), std::int64_t{size} * own.count);
    Tensor slot =
        some_rows(context, kept, std::int64_t{own.slot} * inputs.rows_kept, inputs.rows_kept);
    read.push_back(
        ggml_reshape_3d(context, ggml_get_rows(context, slot, wanted), length, size, own.count));
    first_token += own.count;
  }
  return join_sequences(context, read);
}

// Each channel is a mean of the members' keys, weighted by a softmax of their gates and places.
Tensor pooled_keys(LayerBuilder& b, Tensor members) {
  ggml_context* context = b.context();
  const std::int64_t length = members->ne[0] / 2;
  const std::int64_t size = members->ne[1];
  const std::int64_t tokens = members->ne[2];
  const auto half = [&](int which) {
    return ggml_view_3d(context, members, length, size, tokens, members->nb[1], members->nb[2],
                        which * members->nb[1] / 2);
  };
  const auto by_channel = [&](Tensor x) {
    return ggml_cont_2d(context, ggml_transpose(context, x), size, length * tokens);
  };
  Tensor places = b.parts().weights.get(b.full_name("indexer_compressor_ape"), {length, size},
                                        WeightUse::vector, b.place().dense);
  Tensor shares = ggml_soft_max(context, by_channel(b.add(half(1), places)));
  Tensor sums = ggml_sum_rows(context, ggml_mul(context, shares, by_channel(half(0))));
  return ggml_reshape_3d(context, sums, length, 1, tokens);
}

// A pool is scored by its last row, and can be picked once that is visible.
Tensor score_pools(ggml_context* context, const Indexer& indexer, Tensor rows, Tensor mask,
                   int first_token, int size) {
  const std::int64_t pools = mask->ne[0] / size;
  Tensor last_rows =
      ggml_view_2d(context, rows, rows->ne[0], pools, size * rows->nb[1], (size - 1) * rows->nb[1]);
  Tensor visible = ggml_view_3d(context, mask, 1, pools, mask->ne[1], size * mask->nb[0],
                                mask->nb[1], (size - 1) * mask->nb[0]);
  return scores_of(context, indexer, last_rows, ggml_cont_2d(context, visible, pools, mask->ne[1]),
                   first_token);
}

}  // namespace

Tensor scores_of(ggml_context* context, const Indexer& indexer, Tensor rows, Tensor mask,
                 int first_token) {
  Tensor queries = indexer.queries;
  Tensor weights = indexer.weights;
  const std::int64_t length = queries->ne[0];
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

Tensor attend_sparsely(LayerBuilder& b, QueryKeyValue heads, Tensor x, Tensor query_source) {
  const auto kept = static_cast<int>(b.settings().count("attention.indexer.top_k"));
  if (const auto picker = b.model().caches[b.layer()].picked_by) {
    if (b.has("indexer.attn_k")) check_spare_indexer(b, query_source);
    return attend_as_picked(b, heads, *picker, kept);
  }
  ggml_context* context = b.context();
  const Indexer indexer = project_indexer(b, x, query_source, indexer_epsilon);
  check_cached_part(b, "an indexer's key", indexer.keys->ne[0]);
  heads.keys = ggml_concat(context, heads.keys, indexer.keys, 0);
  auto& picks = b.parts().picks[b.layer()];
  const auto best_rows = [&](Tensor rows, Tensor mask, int first_token) {
    Tensor best = ggml_top_k(context, scores_of(context, indexer, rows, mask, first_token), kept);
    return picks[first_token] = ggml_top_k_mask(context, mask, best, nullptr, nullptr, nullptr);
  };
  return attend(b, heads, {kept, best_rows});
}

Tensor attend_by_pools(LayerBuilder& b, QueryKeyValue heads, Tensor x, Tensor query_source) {
  ggml_context* context = b.context();
  const int size = pool_size(b);
  const auto kept = static_cast<int>(b.settings().count("attention.indexer.top_k"));
  const Indexer indexer = project_indexer(
      b, x, query_source, b.settings().real("attention.layer_norm_epsilon", indexer_epsilon));
  const std::int64_t length = indexer.keys->ne[0];
  check_cached_part(b, "an indexer's key", length);
  Tensor gates =
      ggml_reshape(context, b.linear("indexer_compressor_gate", x, length), indexer.keys);
  Tensor members = ggml_concat(context, indexer.keys, gates, 0);
  Tensor pooled = pooled_keys(b, latest_members(b, members, heads.keys->ne[0], size));
  heads.keys = ggml_concat(context, heads.keys, ggml_concat(context, members, pooled, 0), 0);

  const auto best_pools = [&](Tensor rows, Tensor mask, int first_token) {
    const auto step = static_cast<float>(size);
    Tensor scores = score_pools(context, indexer, rows, mask, first_token, size);
    Tensor every_row = ggml_arange(context, 0, step * static_cast<float>(scores->ne[0]), 1);
    Tensor pools =
        ggml_reshape_2d(context, ggml_cast(context, every_row, GGML_TYPE_I32), size, scores->ne[0]);
    Tensor filled = ggml_floor(
        context,
        ggml_scale_bias(context, positions_of(b, first_token, mask->ne[1]), 1 / step, 1.5F / step));
    Tensor tail = rows_from(context, ggml_scale(context, filled, step), size - 1);
    return ggml_top_k_mask(context, mask, ggml_top_k(context, scores, kept / size), scores, pools,
                           tail);
  };
  return attend(b, heads, {kept + size - 1, best_pools});
}

}  // namespace baton
