#include "runtime/model/layers/compressed_attention.hpp"

#include <cmath>

#include "runtime/model/layers/latent_attention.hpp"
#include "runtime/model/layers/sparse_attention.hpp"

namespace baton {
namespace {

constexpr std::int64_t small_pool = 4;  // these overlap, and have an indexer
constexpr std::int64_t large_pool = 128;

// What each token gives to the keys of the pools that it is in.
struct Compressor {
  std::string name;
  std::int64_t length;  // of a key
  Tensor values;        // where pools overlap: for the next pool, and then for the token's own
  Tensor gates;
};

const CacheShape& cache_shape(const LayerBuilder& b) { return b.model().caches[b.layer()]; }

const PoolInputs& pool_inputs(const LayerBuilder& b) {
  return b.parts().inputs.pools.at(cache_shape(b).pool_size);
}

// RoPE on the end of each head. `turn` is ggml_rope_ext or its inverse.
Tensor turned(LayerBuilder& b, Tensor heads, Tensor positions,
              decltype(ggml_rope_ext)* turn = ggml_rope_ext) {
  const RopeSettings& rope = attention_settings(b).rope;
  Tensor all = turn(b.context(), heads, positions, nullptr, rope.dims, GGML_ROPE_TYPE_NORMAL,
                    rope.original_context, rope.base, rope.frequency_scale, rope.yarn_mix,
                    rope.attention_factor, rope.beta_fast, rope.beta_slow);
  return ggml_rope_set_offset(all, static_cast<int>(heads->ne[0]) - rope.dims);
}

Tensor as_heads(LayerBuilder& b, Tensor x, std::int64_t length) {
  return ggml_reshape_3d(b.context(), x, length, x->ne[0] / length, x->ne[1]);
}

Compressor project_compressor(LayerBuilder& b, const std::string& name, Tensor x,
                              std::int64_t length) {
  check_cached_part(b, "a compressed key", length);
  const std::int64_t outputs = length * cache_shape(b).pool_span / cache_shape(b).pool_size;
  return {name, length, b.product(name + "_kv", x, outputs), b.product(name + "_gate", x, outputs)};
}

Indexer project_indexer(LayerBuilder& b, Tensor x, Tensor source) {
  const Settings settings = b.settings();
  const std::int64_t heads = settings.count("attention.indexer.head_count");
  const std::int64_t length = settings.count("attention.indexer.key_length");
  if (length < attention_settings(b).rope.dims)
    settings.refuse("attention.indexer.key_length", "is less than RoPE's dimensions");
  Tensor queries = as_heads(b, b.product("indexer.attn_q_b", source, length * heads), length);
  return {.queries = turned(b, queries, b.parts().inputs.positions),
          .weights = ggml_scale(b.context(), b.product("indexer.proj", x, heads),
                                1 / std::sqrt(static_cast<float>(length * heads)))};
}

// Writes `x` to these rows of the cache, from `column` on, and gives those columns of all its rows.
// Nodes run in the order they are added, and that alone puts this write before the reads.
Tensor store(LayerBuilder& b, Tensor x, Tensor cache, Tensor rows, std::int64_t column) {
  ggml_context* context = b.context();
  Tensor part = ggml_view_2d(context, cache, x->ne[0], ggml_nrows(cache), cache->nb[1],
                             ggml_row_size(cache->type, column));
  Tensor flat = ggml_reshape_2d(context, x, x->ne[0], ggml_nrows(x));
  ggml_build_forward_expand(&b.parts().graph, ggml_set_rows(context, part, flat, rows));
  return part;
}

// Each channel is a mean of the members' values, weighted by a softmax of their gates and places.
// The compressor's inputs go to the ring, from `column` on.
Tensor pooled_keys(LayerBuilder& b, const Compressor& compressor, Tensor ring,
                   std::int64_t column) {
  ggml_context* context = b.context();
  const PoolInputs& inputs = pool_inputs(b);
  const std::int64_t length = compressor.length;
  const std::int64_t width = compressor.values->ne[0];
  const std::int64_t size = inputs.shape.pool_size;
  const std::int64_t span = inputs.shape.pool_span;
  const std::int64_t pools = inputs.rows->ne[0];
  const auto members = [&](Tensor x, std::int64_t first) {
    return ggml_get_rows(context, store(b, x, ring, inputs.ring.rows, first), inputs.members);
  };
  // Where pools overlap, the earlier members give their first half and the later their second.
  const auto by_channel = [&](Tensor x) {
    const std::size_t row = x->nb[1];
    Tensor taken = ggml_view_4d(context, x, length, size, span / size, pools, row,
                                size * row + (width - length) * sizeof(float), span * row, 0);
    return ggml_cont_3d(context, ggml_permute(context, taken, 2, 0, 1, 3), span, length, pools);
  };
  Tensor places = b.parts().weights.get(b.full_name(compressor.name + "_ape"), {width, size},
                                        WeightUse::vector, b.place().dense);
  Tensor values = by_channel(members(compressor.values, column));
  Tensor gates = by_channel(b.add(members(compressor.gates, column + width), places));
  Tensor shares = ggml_soft_max(
      context, b.add(gates, ggml_reshape_3d(context, inputs.absences, span, 1, pools)));
  Tensor sums = ggml_sum_rows(context, ggml_mul(context, shares, values));
  Tensor keys =
      b.rms_norm(compressor.name + "_norm", ggml_reshape_3d(context, sums, length, 1, pools));
  return turned(b, keys, inputs.positions);
}

// Stores the tokens' keys and makes the pools that end among them.
const KvCache::Layer& fill_cache(LayerBuilder& b, Tensor keys,
                                 std::span<const Compressor> compressors) {
  check_cached_part(b, "a pool's row", cache_shape(b).pool_width);
  const KvCache::Layer& cache = b.parts().cache.layer(b.layer(), b.place().dense);
  store(b, keys, cache.keys, pool_inputs(b).ring.rows, 0);
  std::int64_t ring_column = keys->ne[0];
  std::int64_t pool_column = 0;
  for (const Compressor& compressor : compressors) {
    store(b, pooled_keys(b, compressor, cache.keys, ring_column), cache.pools, pool_inputs(b).rows,
          pool_column);
    ring_column += 2 * compressor.values->ne[0];
    pool_column += compressor.length;
  }
  return cache;
}

Tensor attend_within(LayerBuilder& b, Tensor queries, const KvCache::Layer& cache,
                     const std::optional<Indexer>& indexer, std::size_t sequence, int first_token) {
  ggml_context* context = b.context();
  const PoolInputs& inputs = pool_inputs(b);
  const int slot = b.parts().shape.sequences[sequence].slot;
  const auto rows = [&](Tensor all, std::int64_t length, Tensor mask, std::int64_t kept) {
    return ggml_view_2d(context, all, length, mask->ne[0], all->nb[1], all->nb[1] * slot * kept);
  };
  Tensor window_mask = inputs.ring.masks[sequence];
  Tensor pool_mask = inputs.masks[sequence];
  const auto picked = indexer ? static_cast<int>(b.settings().count("attention.indexer.top_k")) : 0;
  const bool is_sparse = indexer && pool_mask->ne[0] > picked;
  if (is_sparse) {
    Tensor pools = rows(cache.pools, cache.pools->ne[0], pool_mask, inputs.pools_kept);
    Tensor best =
        ggml_top_k(context, scores_of(context, *indexer, pools, pool_mask, first_token), picked);
    pool_mask = ggml_top_k_mask(context, pool_mask, best, nullptr, nullptr, nullptr);
  }
  Tensor keys =
      ggml_concat(context, rows(cache.keys, queries->ne[0], window_mask, inputs.ring.rows_kept),
                  rows(cache.pools, queries->ne[0], pool_mask, inputs.pools_kept), 1);
  const auto in_window = static_cast<int>(std::min(inputs.shape.window, window_mask->ne[0]));
  return attend_to_rows(b, {queries, keys, keys}, ggml_concat(context, window_mask, pool_mask, 0),
                        first_token, {true, is_sparse ? picked + in_window : 0});
}

Tensor attend_with_pools(LayerBuilder& b, const QueryKeyValue& heads, Tensor x, Tensor source) {
  std::vector compressors{project_compressor(b, "attn_compressor", x, heads.keys->ne[0])};
  std::optional<Indexer> indexer;
  if (cache_shape(b).pool_size == small_pool) {
    indexer = project_indexer(b, x, source);
    compressors.push_back(project_compressor(b, "indexer_compressor", x, indexer->queries->ne[0]));
  }
  const KvCache::Layer& cache = fill_cache(b, heads.keys, compressors);
  std::vector<Tensor> mixed;
  for (int first_token = 0; const StepShape::Sequence& sequence : b.parts().shape.sequences) {
    mixed.push_back(attend_within(b, heads.queries, cache, indexer, mixed.size(), first_token));
    first_token += sequence.count;
  }
  return join_sequences(b.context(), mixed);
}

}  // namespace

void configure_compressed_attention(Hyperparameters& model) {
  for (int layer = 0; layer < model.layers; ++layer) {
    const Settings settings{model.settings.metadata, layer};
    const CacheShape& cache = model.caches[layer];
    AttentionSettings& attention = model.attention[layer];
    if (settings.count("attention.sliding_window") !=
        model.settings.count("attention.sliding_window"))
      settings.refuse("attention.sliding_window", "differs between layers");
    if (!settings.has("attention.compress_ratios") ||
        (cache.pool_size != 0 && cache.pool_size != small_pool && cache.pool_size != large_pool)) {
      settings.refuse("attention.compress_ratios",
                      fmt::format("is not 0, {} or {}", small_pool, large_pool));
    }
    if (attention.kv_heads != 1) settings.refuse("attention.head_count_kv", "is not 1");
    if (attention.value_length != attention.key_length)
      settings.refuse("attention.value_length", "differs from the keys' length");
    if (attention.key_length != settings.count("attention.key_length"))
      settings.refuse("attention.key_length_swa", "is not implemented for this architecture");
    attention.scale = 1 / std::sqrt(static_cast<float>(attention.key_length));
    attention.has_sinks = true;
    attention.key_length = cache.key_width;
    attention.value_length = 0;

    RopeSettings& rope = attention.rope;
    if (cache.pool_size == 0) {
      rope = {.dims = rope.dims, .base = rope.base};
      continue;
    }
    rope.base = settings.real("attention.compress_rope_freq_base", 0);
    if (rope.base == 0) settings.refuse("attention.compress_rope_freq_base", "is missing");
    // This undoes the gain that ggml gives YaRN.
    rope.attention_factor = 1 / (1 - 0.1F * rope.yarn_mix * std::log(rope.frequency_scale));
  }
}

Tensor compressed_attention(LayerBuilder& b, Tensor x) {
  ggml_context* context = b.context();
  const std::int64_t length = b.settings().count("attention.key_length");
  const std::int64_t count = attention_settings(b).heads;
  Tensor positions = b.parts().inputs.positions;
  Tensor source = b.rms_norm("attn_q_a_norm",
                             b.product("attn_q_a", x, b.settings().count("attention.q_lora_rank")));
  Tensor queries = as_heads(b, b.product("attn_q_b", source, length * count), length);
  queries = turned(b, b.bare_norm(queries), positions);
  Tensor keys = b.rms_norm("attn_kv_a_norm", b.product("attn_kv", x, length));
  keys = turned(b, as_heads(b, keys, length), positions);

  const QueryKeyValue heads{queries, keys, keys};
  Tensor mixed =
      cache_shape(b).pool_size > 0 ? attend_with_pools(b, heads, x, source) : attend(b, heads);
  // The values were turned as keys, so this leaves each turned by its distance alone.
  return turned(b, ggml_reshape(context, mixed, queries), positions, ggml_rope_ext_back);
}

}  // namespace baton
