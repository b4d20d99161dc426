#include "runtime/model/layers/attention.hpp"

#include <limits>

namespace baton {
namespace {

constexpr std::int64_t widest_plain_head = 256;

const CacheInputs& cache_inputs(const LayerBuilder& b) {
  return b.parts().inputs.caches.at(b.model().caches[b.layer()].window);
}

// Nodes run in the order they are added, and that alone puts this write before the reads.
void store(LayerBuilder& b, Tensor heads, Tensor into) {
  if (into->ne[0] == 0) return;
  Tensor by_head = ggml_permute(b.context(), heads, 0, 2, 1, 3);
  ggml_build_forward_expand(&b.parts().graph,
                            ggml_set_rows(b.context(), into, by_head, cache_inputs(b).rows));
}

Tensor filled(ggml_context* context, Tensor like, std::int64_t columns, std::int64_t rows,
              float value) {
  Tensor room = ggml_new_tensor_3d(context, GGML_TYPE_F32, columns, rows, like->ne[2]);
  return ggml_cast(context, ggml_fill(context, room, value), like->type);
}

// With heads that are wide or unequal, a GPU attends only to whole blocks of rows, and ggml would
// bring the cache to the CPU for any other count. So a copy is filled up with masked rows.
void complete_last_block(ggml_context* context, AttentionInputs& in) {
  const std::int64_t missing = (gpu_row_block - in.keys->ne[1] % gpu_row_block) % gpu_row_block;
  const std::int64_t length = in.values->ne[0];
  if (missing == 0 || (length == in.keys->ne[0] && length <= widest_plain_head)) return;
  const auto completed = [&](Tensor rows) {
    return ggml_concat(context, rows, filled(context, rows, rows->ne[0], missing, 0), 1);
  };
  const bool keys_are_values = in.values->view_src == in.keys->view_src;
  in.keys = completed(in.keys);
  in.values = keys_are_values ? ggml_view_3d(context, in.keys, length, in.keys->ne[1],
                                             in.keys->ne[2], in.keys->nb[1], in.keys->nb[2], 0)
                              : completed(in.values);
  const float hidden = -std::numeric_limits<float>::infinity();
  in.mask =
      ggml_concat(context, in.mask, filled(context, in.mask, missing, in.mask->ne[1], hidden), 0);
}

Tensor attend_within(LayerBuilder& b, Tensor queries, const KvCache::Layer& cache,
                     std::size_t sequence, int first_token, const Sparsity& sparsity) {
  const StepShape::Sequence& own = b.parts().shape.sequences[sequence];
  const CacheInputs& inputs = cache_inputs(b);
  Tensor mask = inputs.masks[sequence];
  const auto visible_part = [&](Tensor all) {
    return ggml_view_3d(b.context(), all, all->ne[0], mask->ne[0], all->ne[2], all->nb[1],
                        all->nb[2], all->nb[1] * own.slot * inputs.rows_kept);
  };
  Tensor keys = visible_part(cache.keys);
  const bool is_sparse = sparsity.narrow && mask->ne[0] > sparsity.kept;
  if (is_sparse) mask = sparsity.narrow(keys, mask, first_token);
  if (keys->ne[0] > queries->ne[0]) {
    keys = ggml_view_3d(b.context(), keys, queries->ne[0], keys->ne[1], keys->ne[2], keys->nb[1],
                        keys->nb[2], 0);
  }
  return attend_to_rows(b, {queries, keys, visible_part(cache.values)}, mask, first_token,
                        {sparsity.narrow != nullptr, is_sparse ? sparsity.kept : 0});
}

}  // namespace

const AttentionSettings& attention_settings(const LayerBuilder& b) {
  const AttentionSettings& settings = b.model().attention[b.layer()];
  if (settings.heads == 0) throw InputError("layer {} should have attention", b.layer());
  return settings;
}

// Joining by halves copies each token log(n) times, where a chain would copy it n times.
Tensor join_sequences(ggml_context* context, std::span<const Tensor> parts) {
  if (parts.size() == 1) return parts.front();
  const std::size_t half = parts.size() / 2;
  return ggml_concat(context, join_sequences(context, parts.first(half)),
                     join_sequences(context, parts.subspan(half)), 2);
}

QueryKeyValue project_heads(LayerBuilder& b, Tensor x) {
  const AttentionSettings& m = attention_settings(b);
  const std::int64_t fused_width =
      (m.heads + m.kv_heads) * m.key_length + m.kv_heads * m.value_length;
  Tensor fused = b.has("attn_qkv") ? b.linear("attn_qkv", x, fused_width) : nullptr;
  std::int64_t taken = 0;
  const auto heads = [&](std::string_view name, std::int64_t length, std::int64_t count) {
    if (fused == nullptr) {
      return ggml_reshape_3d(b.context(), b.linear(name, x, length * count), length, count,
                             x->ne[1]);
    }
    const std::int64_t first = std::exchange(taken, taken + length * count);
    return ggml_view_3d(b.context(), fused, length, count, x->ne[1], length * sizeof(float),
                        fused->nb[1], first * sizeof(float));
  };
  Tensor queries = heads("attn_q", m.key_length, m.heads);
  if (b.model().caches[b.layer()].borrowed_from) return {queries};
  Tensor keys = heads("attn_k", m.key_length, m.kv_heads);
  if (m.keys_may_be_values && fused == nullptr && !b.has("attn_v")) return {queries, keys, keys};
  return {queries, keys, heads("attn_v", m.value_length, m.kv_heads)};
}

Tensor rope(LayerBuilder& b, Tensor heads, RopePairs pairs) {
  const RopeSettings& rope = attention_settings(b).rope;
  if (rope.dims == 0) return heads;
  const std::string name = "rope_freqs.weight";  // Llama 3's scaling: a divisor for each frequency
  Tensor divisors = nullptr;
  if (rope.takes_divisors && b.parts().weights.find(name) != nullptr) {
    b.parts().weights.check(name, {rope.dims / 2});  // another layer may have declared it
    divisors = b.vector(name, rope.dims / 2);
  }
  const int mode = pairs == RopePairs::halves ? GGML_ROPE_TYPE_NEOX : GGML_ROPE_TYPE_NORMAL;
  return ggml_rope_ext(b.context(), heads, b.parts().inputs.positions, divisors, rope.dims, mode,
                       rope.original_context, rope.base, rope.frequency_scale, rope.yarn_mix,
                       rope.attention_factor, rope.beta_fast, rope.beta_slow);
}

Tensor attend_to_rows(LayerBuilder& b, const QueryKeyValue& rows, Tensor mask, int first_token,
                      const Scattering& scattering) {
  const AttentionSettings& settings = attention_settings(b);
  const auto [queries, keys, values] = rows;
  Tensor own_queries =
      ggml_view_3d(b.context(), queries, queries->ne[0], queries->ne[1], mask->ne[1],
                   queries->nb[1], queries->nb[2], queries->nb[2] * first_token);
  Tensor sinks = settings.has_sinks ? b.vector(b.full_name("attn_sinks"), settings.heads) : nullptr;
  AttentionInputs inputs{own_queries, keys, values, mask, sinks, settings.scale, scattering};
  if (!b.place().dense.device().is_cpu()) complete_last_block(b.context(), inputs);
  return attention_node(b.context(), b.kernels(), inputs);
}

Tensor attend(LayerBuilder& b, const QueryKeyValue& heads, const Sparsity& sparsity) {
  const GraphParts& parts = b.parts();
  const KvCache::Layer& cache = parts.cache.layer(b.layer(), b.place().dense);
  if (!b.model().caches[b.layer()].borrowed_from) {
    store(b, heads.keys, cache.keys);
    store(b, heads.values, cache.values);
  }
  KvCache::Layer read = cache;
  if (cache.values->ne[0] == 0) {  // a latent, whose start is also its value
    read.values = ggml_view_3d(b.context(), cache.keys, heads.values->ne[0], cache.keys->ne[1], 1,
                               cache.keys->nb[1], cache.keys->nb[2], 0);
  }
  std::vector<Tensor> mixed;
  for (int first_token = 0; const StepShape::Sequence& sequence : parts.shape.sequences) {
    mixed.push_back(attend_within(b, heads.queries, read, mixed.size(), first_token, sparsity));
    first_token += sequence.count;
  }
  Tensor joined = join_sequences(b.context(), mixed);
  return ggml_reshape_2d(b.context(), joined, joined->ne[0] * joined->ne[1], parts.shape.tokens);
}

Tensor attention(LayerBuilder& b, const QueryKeyValue& heads, Tensor residual) {
  Tensor mixed = b.wanted_rows(attend(b, heads));
  return b.add(b.linear("attn_output", mixed, b.model().width), b.wanted_rows(residual));
}

}  // namespace baton
