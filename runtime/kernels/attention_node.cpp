#include "runtime/kernels/attention_node.hpp"

#include <algorithm>
#include <array>
#include <ranges>

#include "base/error.hpp"
#include "runtime/kernels/custom_node.hpp"

namespace baton {
namespace {

const float* sink_of(const ggml_tensor* sinks, std::int64_t head) {
  return sinks != nullptr ? row_of<float>(*sinks, 0) + head : nullptr;
}

struct Attend {
  void operator()(const ggml_tensor& result, NodeThread thread) const;

  const KernelSet* set;
  float scale;
  bool is_scattered;
  int strands;  // above 1, each is a task of its own, and the result has them side by side
};

struct JoinStrands {
  void operator()(const ggml_tensor& result, NodeThread thread) const {
    const auto [begin, end] = thread.share(result.ne[1]);
    for (std::int64_t head = begin; head < end; ++head) {
      set->join_strands(row_of<float>(*result.src[0], head), strands, sink_of(result.src[1], head),
                        std::span(row_of<float>(result, head), result.ne[0]));
    }
  }

  const KernelSet* set;
  int strands;
};

std::int64_t parts_of(std::int64_t whole, std::int64_t part) { return (whole + part - 1) / part; }

// Into how many runs to cut each of `spans` lots of `rows` queries, so that the threads end
// soonest. Every run reads and transposes the cache for itself, which costs about as much as eight
// queries.
std::int64_t runs_for(std::int64_t rows, std::int64_t spans, int threads) {
  const auto time = [&](std::int64_t runs) {
    return parts_of(spans * runs, threads) * (8 + parts_of(rows, runs));
  };
  const std::int64_t fewest = parts_of(rows, most_attention_rows);
  return std::ranges::min(std::views::iota(fewest, std::min(rows + 1, fewest + threads)), {}, time);
}

// A task is a run of the queries that share a key head, token by token.
void Attend::operator()(const ggml_tensor& result, NodeThread thread) const {
  const ggml_tensor& queries = *result.src[0];
  const ggml_tensor& keys = *result.src[1];
  const ggml_tensor& values = *result.src[2];
  const std::int64_t key_heads = keys.ne[2];
  const std::int64_t group = queries.ne[1] / key_heads;
  const std::int64_t per_span = is_scattered ? group : group * queries.ne[2];
  const std::int64_t spans = key_heads * strands * (is_scattered ? queries.ne[2] : 1);
  const std::int64_t runs = runs_for(per_span, spans, thread.count);

  std::array<AttentionTask::Row, most_attention_rows> rows{};
  for (std::int64_t task = thread.number; task < spans * runs; task += thread.count) {
    const std::int64_t key_head = task % key_heads;
    const auto strand = static_cast<int>(task / key_heads % strands);
    const std::int64_t run = task / key_heads / strands;
    std::size_t count = 0;
    for (std::int64_t i = run * per_span / runs; i < (run + 1) * per_span / runs; ++i) {
      const std::int64_t token = i / group;
      const std::int64_t head = key_head * group + i % group;
      rows[count++] = {row_of<float>(queries, head, token),
                       row_of<ggml_fp16_t>(*result.src[3], token), sink_of(result.src[4], head),
                       row_of<float>(result, head, token) + strand * result.ne[0] / strands};
    }
    const auto cache = [&](const ggml_tensor& all) {
      return AttentionTask::Cache{row_of(all, 0, key_head), all.nb[1], static_cast<int>(all.ne[0])};
    };
    set->attend({std::span(rows).first(count), keys.type, cache(keys), cache(values),
                 static_cast<int>(keys.ne[1]), scale, is_scattered,
                 strands > 1 ? std::optional(strand) : std::nullopt});
  }
}

ggml_tensor* ggml_attention(ggml_context* context, const AttentionInputs& in) {
  ggml_tensor* mixed = ggml_flash_attn_ext(context, ggml_permute(context, in.queries, 0, 2, 1, 3),
                                           in.keys, in.values, in.mask, in.scale, 0, 0);
  if (in.sinks != nullptr) ggml_flash_attn_ext_add_sinks(mixed, in.sinks);
  if (in.scattering.most_seen > 0) ggml_flash_attn_ext_set_n_kv_max(mixed, in.scattering.most_seen);
  ggml_prec_set_acc(mixed, GGML_PREC_F32);
  return mixed;
}

}  // namespace

ggml_tensor* attention_node(ggml_context* context, const KernelSet* set,
                            const AttentionInputs& inputs) {
  const auto& [queries, keys, values, mask, sinks, scale, scattering] = inputs;
  if (set == nullptr || !set->takes_cache(keys->type) || values->type != keys->type ||
      keys->ne[0] % 2 != 0 || values->ne[0] % 16 != 0)
    return ggml_attention(context, inputs);
  BATON_ASSERT(queries->nb[0] == sizeof(float) && queries->ne[0] == keys->ne[0] &&
               queries->ne[1] % keys->ne[2] == 0 && mask->type == GGML_TYPE_F16 &&
               mask->ne[0] == keys->ne[1] && mask->ne[1] == queries->ne[2]);
  // Several tokens have enough queries to share out, and their strands would take much memory.
  const int strands = queries->ne[2] == 1 && !scattering.gathers ? strands_in(keys->ne[1]) : 1;
  const std::int64_t length = values->ne[0];
  ggml_tensor* mixed = custom_node(
      context,
      {strands > 1 ? strands * (length + strand_extras) : length, queries->ne[1], queries->ne[2]},
      {queries, keys, values, mask, sinks}, Attend{set, scale, scattering.gathers, strands});
  if (strands == 1) return mixed;
  return custom_node(context, {length, queries->ne[1], 1}, {mixed, sinks},
                     JoinStrands{set, strands});
}

}  // namespace baton
