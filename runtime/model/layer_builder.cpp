#include "runtime/model/layer_builder.hpp"

namespace baton {
namespace {

// Joining by halves copies each token log(n) times, where a chain would copy it n times.
Tensor join_tokens(ggml_context* context, std::span<const Tensor> parts) {
  if (parts.size() == 1) return parts.front();
  const std::size_t half = parts.size() / 2;
  return ggml_concat(context, join_tokens(context, parts.first(half)),
                     join_tokens(context, parts.subspan(half)), 2);
}

}  // namespace

LayerBuilder::LayerBuilder(const GraphParts& parts, int layer, const Backend& backend)
    : parts_(parts), context_(&parts.context), layer_(layer), backend_(backend) {}

std::string LayerBuilder::full_name(std::string_view name, std::string_view suffix) const {
  return layer_ < 0 ? fmt::format("{}.{}", name, suffix)
                    : fmt::format("blk.{}.{}.{}", layer_, name, suffix);
}

// 0 if there is no such matrix.
std::int64_t LayerBuilder::outputs_of(std::string_view name) const {
  const TensorInfo* matrix = parts_.weights.find(full_name(name, "weight"));
  return matrix != nullptr ? matrix->dim(1) : 0;
}

Tensor LayerBuilder::vector(const std::string& name, std::int64_t length) {
  return parts_.weights.get(name, length, 1, WeightUse::vector, backend_);
}

Tensor LayerBuilder::table(const std::string& name, std::int64_t rows) {
  return parts_.weights.get(name, model().width, rows, WeightUse::table, backend_);
}

Tensor LayerBuilder::token_embedding() {
  return ggml_get_rows(context_, table("token_embd.weight", model().vocabulary),
                       parts_.inputs.tokens);
}

Tensor LayerBuilder::position_embedding() {
  Tensor positions = table("position_embd.weight", outputs_of("position_embd"));
  if (parts_.workload.context > positions->ne[1]) {
    throw InputError("context is {}, but this model has only {} positions", parts_.workload.context,
                     positions->ne[1]);
  }
  return ggml_get_rows(context_, positions, parts_.inputs.positions);
}

// A tied table is never repacked: a stage that embeds too must be able to read it, and the logits
// must not depend on whether it does.
Tensor LayerBuilder::logits(Tensor x) {
  parts_.weights.dismiss("cls.output.weight");  // a reranker's second head
  if (outputs_of("output") > 0) return linear("output", x, model().vocabulary);
  return scaled("output",
                ggml_mul_mat(context_, table("token_embd.weight", model().vocabulary), x));
}

Tensor LayerBuilder::product(std::string_view name, Tensor x, std::int64_t outputs) {
  parts_.weights.dismiss(full_name(name, "input_scale"));  // for kernels with 4-bit inputs
  Tensor matrix =
      parts_.weights.get(full_name(name, "weight"), x->ne[0], outputs, WeightUse::matrix, backend_);
  return ggml_mul_mat(context_, matrix, x);
}

Tensor LayerBuilder::scaled(std::string_view name, Tensor y) {
  const std::string scale = full_name(name, "scale");
  return parts_.weights.find(scale) != nullptr ? ggml_mul(context_, y, vector(scale, 1)) : y;
}

Tensor LayerBuilder::biased(std::string_view name, Tensor y) {
  const std::string bias = full_name(name, "bias");
  return parts_.weights.find(bias) != nullptr ? add(y, vector(bias, y->ne[0])) : y;
}

Tensor LayerBuilder::linear(std::string_view name, Tensor x, std::int64_t outputs) {
  return biased(name, scaled(name, product(name, x, outputs)));
}

Tensor LayerBuilder::rms_norm(std::string_view name, Tensor x) {
  return ggml_mul(context_, ggml_rms_norm(context_, x, model().norm_epsilon),
                  vector(full_name(name, "weight"), x->ne[0]));
}

Tensor LayerBuilder::layer_norm(std::string_view name, Tensor x) {
  Tensor normed = ggml_mul(context_, ggml_norm(context_, x, model().norm_epsilon),
                           vector(full_name(name, "weight"), x->ne[0]));
  return add(normed, vector(full_name(name, "bias"), x->ne[0]));
}

Tensor LayerBuilder::add(Tensor a, Tensor b) { return ggml_add(context_, a, b); }

QueryKeyValue LayerBuilder::project_heads(Tensor x) {
  const Hyperparameters& m = model();
  const std::int64_t fused_width =
      (m.heads + m.kv_heads) * m.key_length + m.kv_heads * m.value_length;
  Tensor fused = outputs_of("attn_qkv") > 0 ? linear("attn_qkv", x, fused_width) : nullptr;
  std::int64_t taken = 0;
  const auto heads = [&](std::string_view name, std::int64_t length, std::int64_t count) {
    if (fused == nullptr) {
      return ggml_reshape_3d(context_, linear(name, x, length * count), length, count, x->ne[1]);
    }
    const std::int64_t first = std::exchange(taken, taken + length * count);
    return ggml_view_3d(context_, fused, length, count, x->ne[1], length * sizeof(float),
                        fused->nb[1], first * sizeof(float));
  };
  return {heads("attn_q", m.key_length, m.heads), heads("attn_k", m.key_length, m.kv_heads),
          heads("attn_v", m.value_length, m.kv_heads)};
}

Tensor LayerBuilder::rope(Tensor heads, RopePairs pairs) {
  const RopeSettings& rope = model().rope;
  const std::string name = "rope_freqs.weight";  // Llama 3's scaling: a divisor for each frequency
  Tensor divisors = parts_.weights.find(name) != nullptr ? vector(name, rope.dims / 2) : nullptr;
  const int mode = pairs == RopePairs::halves ? GGML_ROPE_TYPE_NEOX : GGML_ROPE_TYPE_NORMAL;
  return ggml_rope_ext(context_, heads, parts_.inputs.positions, divisors, rope.dims, mode,
                       rope.original_context, rope.base, rope.frequency_scale, rope.yarn_mix,
                       rope.attention_factor, rope.beta_fast, rope.beta_slow);
}

Tensor LayerBuilder::attend(Tensor queries, const KvCache::Layer& cache, std::size_t sequence,
                            int first_token) {
  const StepShape::Sequence& own = parts_.shape.sequences[sequence];
  const auto visible_part = [&](Tensor all) {
    return ggml_view_3d(context_, all, all->ne[0], own.visible, all->ne[2], all->nb[1], all->nb[2],
                        all->nb[1] * own.slot * parts_.workload.context);
  };
  Tensor own_queries = ggml_view_3d(context_, queries, queries->ne[0], queries->ne[1], own.count,
                                    queries->nb[1], queries->nb[2], queries->nb[2] * first_token);
  Tensor mixed = ggml_flash_attn_ext(context_, ggml_permute(context_, own_queries, 0, 2, 1, 3),
                                     visible_part(cache.keys), visible_part(cache.values),
                                     parts_.inputs.masks[sequence], model().attention_scale, 0, 0);
  ggml_prec_set_acc(mixed, GGML_PREC_F32);
  return mixed;
}

Tensor LayerBuilder::attention(const QueryKeyValue& heads, Tensor residual) {
  const KvCache::Layer& cache = parts_.cache.layer(layer_, backend_);
  // Nodes run in the order they are added, and that alone puts these writes before the reads.
  for (const auto& [into, rows] :
       {std::pair(cache.keys, heads.keys), {cache.values, heads.values}}) {
    Tensor by_head = ggml_permute(context_, rows, 0, 2, 1, 3);
    ggml_build_forward_expand(&parts_.graph,
                              ggml_set_rows(context_, into, by_head, parts_.inputs.cache_rows));
  }

  std::vector<Tensor> mixed;
  for (int first_token = 0; const StepShape::Sequence& sequence : parts_.shape.sequences) {
    mixed.push_back(attend(heads.queries, cache, mixed.size(), first_token));
    first_token += sequence.count;
  }
  Tensor x = ggml_reshape_2d(context_, join_tokens(context_, mixed),
                             model().heads * model().value_length, parts_.shape.tokens);
  if (layer_ == model().layers - 1 && parts_.shape.outputs < parts_.shape.tokens) {
    x = ggml_get_rows(context_, x, parts_.inputs.output_rows);
    residual = ggml_get_rows(context_, residual, parts_.inputs.output_rows);
  }
  return add(linear("attn_output", x, model().width), residual);
}

// llama.cpp defines what a GGUF means, and in these networks it scales after the bias.
Tensor LayerBuilder::inner_linear(std::string_view name, Tensor x, std::int64_t outputs,
                                  InnerScales scales) {
  Tensor y = biased(name, product(name, x, outputs));
  const bool is_nvfp4 = parts_.weights.find(full_name(name, "weight"))->type.id == GGML_TYPE_NVFP4;
  if (scales == InnerScales::all || is_nvfp4) return scaled(name, y);
  parts_.weights.dismiss(full_name(name, "scale"));
  return y;
}

Tensor LayerBuilder::swiglu_feed_forward(Tensor x, InnerScales scales) {
  const std::int64_t inner = outputs_of("ffn_up");
  Tensor up = inner_linear("ffn_up", x, inner, scales);
  Tensor gate = inner_linear("ffn_gate", x, inner, scales);
  return inner_linear("ffn_down", ggml_swiglu_split(context_, gate, up), model().width, scales);
}

Tensor LayerBuilder::gelu_feed_forward(Tensor x, InnerScales scales) {
  Tensor up = inner_linear("ffn_up", x, outputs_of("ffn_up"), scales);
  return inner_linear("ffn_down", ggml_gelu(context_, up), model().width, scales);
}

}  // namespace baton
