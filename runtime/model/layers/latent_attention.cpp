#include "runtime/model/layers/latent_attention.hpp"

#include <cmath>

namespace baton {
namespace {

struct Lengths {
  std::int64_t heads;
  std::int64_t latent;
  std::int64_t rotated;  // the end of a query or key
  std::int64_t plain;    // the rest of it
  std::int64_t value;
};

// Older files give a head's lengths under the usual keys, where newer ones give the latent's.
Lengths lengths_of(const Settings& settings, const AttentionSettings& attention) {
  const auto of_head = [&](const std::string& key) {
    return settings.count(settings.count_or_zero(key + "_mla") > 0 ? key + "_mla" : key);
  };
  const std::int64_t rotated = attention.rope.dims;
  const std::int64_t plain = of_head("attention.key_length") - rotated;
  if (plain < 1) settings.refuse("rope.dimension_count", "is not less than a head");
  return {attention.heads, settings.count("attention.kv_lora_rank"), rotated, plain,
          of_head("attention.value_length")};
}

Lengths lengths_of(const LayerBuilder& b) {
  if (b.model().caches[b.layer()].kind != CacheKind::latent)
    throw InputError("the model has no tensor '{}'", b.full_name("attn_kv_a_mqa"));
  return lengths_of(b.settings(), b.model().attention[b.layer()]);
}

Tensor columns(ggml_context* context, Tensor x, std::int64_t first, std::int64_t count) {
  return ggml_view_3d(context, x, count, x->ne[1], x->ne[2], x->nb[1], x->nb[2], first * x->nb[0]);
}

Tensor swap_heads_and_tokens(ggml_context* context, Tensor x) {
  return ggml_permute(context, x, 0, 2, 1, 3);
}

Tensor matrices(LayerBuilder& b, std::string_view name, WeightShape shape) {
  return b.parts().weights.get(b.full_name(name), shape, WeightUse::packed_table, b.place().dense);
}

// Older files have one matrix, with each head's rows for its key and then for its value.
Tensor joint_rows(LayerBuilder& b, const Lengths& n, std::int64_t first, std::int64_t count) {
  Tensor all =
      b.parts().weights.get(b.full_name("attn_kv_b"), {n.latent, (n.plain + n.value) * n.heads},
                            WeightUse::table, b.place().dense);
  return ggml_view_3d(b.context(), all, n.latent, count, n.heads, all->nb[1],
                      (n.plain + n.value) * all->nb[1], first * all->nb[1]);
}

// A GPU can copy few quantised types to F32, but it can pick rows of any.
Tensor expanded(ggml_context* context, Tensor rows) {
  Tensor each = ggml_arange(context, 0, static_cast<float>(rows->ne[1]), 1);
  Tensor of_all_heads = ggml_repeat_4d(context, each, rows->ne[1], rows->ne[2], 1, 1);
  return ggml_get_rows(context, rows, ggml_cast(context, of_all_heads, GGML_TYPE_I32));
}

// Takes and gives length x tokens x heads.
Tensor into_latent(LayerBuilder& b, const Lengths& n, Tensor queries) {
  ggml_context* context = b.context();
  if (!b.has("attn_kv_b"))
    return b.multiply(matrices(b, "attn_k_b", {n.plain, n.latent, n.heads}), queries);
  // This product runs across the rows, and ggml would expand each of them again for each token.
  // It cannot expand BF16 on the way, nor any type on a GPU.
  Tensor rows = joint_rows(b, n, 0, n.plain);
  const bool expands_on_the_way =
      rows->type != GGML_TYPE_BF16 && queries->ne[1] == 1 && b.place().dense.device().is_cpu();
  if (rows->type != GGML_TYPE_F32 && !expands_on_the_way) rows = expanded(context, rows);
  return ggml_out_prod(context, rows, ggml_transpose(context, queries));
}

}  // namespace

void configure_latent_attention(Hyperparameters& model, std::int64_t indexer_length) {
  for (int layer = 0; layer < model.layers; ++layer) {
    if (model.caches[layer].kind != CacheKind::latent) continue;
    AttentionSettings& attention = model.attention[layer];
    const Lengths n = lengths_of({model.settings.metadata, layer}, attention);
    attention.kv_heads = 1;
    attention.key_length =
        n.latent + n.rotated + (model.caches[layer].picked_by ? 0 : indexer_length);
    attention.value_length = 0;
    attention.scale = 1 / std::sqrt(static_cast<float>(n.plain + n.rotated));
  }
}

void check_cached_part(const LayerBuilder& b, std::string_view what, std::int64_t length) {
  const TensorType type = b.parts().workload.cache_type;
  if (length % type.block_elements() == 0) return;
  throw InputError("kv_dtype {} needs {} that is a multiple of {} wide, and this is {}",
                   type.name(), what, type.block_elements(), length);
}

Tensor query_source(LayerBuilder& b, Tensor x) {
  if (!b.has("attn_q_a")) return x;
  return b.rms_norm("attn_q_a_norm", b.linear("attn_q_a", x, b.outputs_of("attn_q_a")));
}

QueryKeyValue project_latent(LayerBuilder& b, Tensor x, Tensor query_source) {
  ggml_context* context = b.context();
  const Lengths n = lengths_of(b);
  check_cached_part(b, "a latent", n.latent);
  const auto project = [&](const char* name, Tensor input, std::int64_t length,
                           std::int64_t heads) {
    return ggml_reshape_3d(context, b.linear(name, input, length * heads), length, heads, x->ne[1]);
  };
  const auto with_rotated_end = [&](Tensor start, Tensor whole) {
    if (n.rotated == 0) return ggml_is_contiguous(start) ? start : ggml_cont(context, start);
    Tensor end = columns(context, whole, whole->ne[0] - n.rotated, n.rotated);
    return ggml_concat(context, start, rope(b, end, RopePairs::adjacent), 0);
  };
  Tensor queries = project(b.has("attn_q_a") ? "attn_q_b" : "attn_q", query_source,
                           n.plain + n.rotated, n.heads);
  Tensor absorbed =
      into_latent(b, n, swap_heads_and_tokens(context, columns(context, queries, 0, n.plain)));
  Tensor compressed = project("attn_kv_a_mqa", x, n.latent + n.rotated, 1);
  Tensor latent = b.rms_norm("attn_kv_a_norm", columns(context, compressed, 0, n.latent));
  return {with_rotated_end(swap_heads_and_tokens(context, absorbed), queries),
          with_rotated_end(latent, compressed), latent};
}

Tensor latent_values(LayerBuilder& b, Tensor mixed) {
  ggml_context* context = b.context();
  const Lengths n = lengths_of(b);
  const std::int64_t tokens = mixed->ne[1];
  Tensor to_values = b.has("attn_kv_b") ? joint_rows(b, n, n.plain, n.value)
                                        : matrices(b, "attn_v_b", {n.latent, n.value, n.heads});
  Tensor by_head =
      swap_heads_and_tokens(context, ggml_reshape_3d(context, mixed, n.latent, n.heads, tokens));
  Tensor values = swap_heads_and_tokens(context, b.multiply(to_values, by_head));
  return ggml_cont_2d(context, values, n.value * n.heads, tokens);
}

Tensor latent_output(LayerBuilder& b, Tensor mixed, Tensor residual) {
  Tensor values = latent_values(b, b.wanted_rows(mixed));
  return b.add(b.linear("attn_output", values, b.model().width), b.wanted_rows(residual));
}

}  // namespace baton
