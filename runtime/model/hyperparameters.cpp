#include "runtime/model/hyperparameters.hpp"

#include <algorithm>
#include <cmath>

#include "planner/blocks.hpp"
#include "runtime/model/architecture.hpp"

namespace baton {
namespace {

// Bounds the size of a graph.
constexpr std::int64_t most_experts_used = 64;

// The key itself, unless the layer has a window and the file has a variant of the key for those.
std::string key_for(CacheKind kind, const Settings& settings, const std::string& name) {
  return kind == CacheKind::windowed && settings.has(name + "_swa") ? name + "_swa" : name;
}

RopeSettings read_rope(const Settings& settings, std::int64_t key_length, CacheKind kind) {
  const std::string dims = key_for(kind, settings, "rope.dimension_count");
  if (kind == CacheKind::latent && settings.has(dims) && settings.count_or_zero(dims) == 0)
    return {};
  RopeSettings rope{.dims = static_cast<int>(settings.count(dims, key_length))};
  if (rope.dims > key_length || rope.dims % 2 != 0)
    settings.refuse(dims, "is odd or larger than a head");
  rope.base = settings.real("rope.freq_base", rope.base);
  rope.attention_factor = settings.real("rope.scaling.attn_factor", 1);

  const auto type =
      settings.metadata.get_or<std::string>(settings.key("rope.scaling.type"), "linear");
  if (type == "none") return rope;
  if (type != "linear" && type != "yarn") {
    settings.refuse("rope.scaling.type", fmt::format("is '{}', not linear or yarn", type));
  }
  rope.frequency_scale =
      1 / settings.real("rope.scaling.factor", settings.real("rope.scale_linear", 1));
  if (type == "yarn") {
    rope.yarn_mix = 1;
    rope.original_context = static_cast<int>(
        settings.count("rope.scaling.original_context_length", settings.count("context_length")));
    rope.beta_fast = settings.real("rope.scaling.yarn_beta_fast", rope.beta_fast);
    rope.beta_slow = settings.real("rope.scaling.yarn_beta_slow", rope.beta_slow);
  }
  return rope;
}

AttentionSettings read_attention(const Settings& settings, std::int64_t width, CacheKind kind) {
  AttentionSettings made{.heads = settings.count("attention.head_count")};
  made.kv_heads = settings.count("attention.head_count_kv", made.heads);
  if (made.heads % made.kv_heads != 0)
    settings.refuse("attention.head_count_kv", "does not divide the heads");
  made.key_length =
      settings.count(key_for(kind, settings, "attention.key_length"), width / made.heads);
  made.value_length =
      settings.count(key_for(kind, settings, "attention.value_length"), width / made.heads);
  made.scale = settings.real("attention.scale", 1 / std::sqrt(static_cast<float>(made.key_length)));
  made.rope = read_rope(settings, made.key_length, kind);
  return made;
}

Routing read_routing(const Settings& settings, int layers) {
  Routing routing{.experts = settings.count_or_zero("expert_count")};
  if (routing.experts == 0) return routing;
  routing.used = settings.count("expert_used_count");
  if (routing.used > std::min(routing.experts, most_experts_used)) {
    settings.refuse("expert_used_count",
                    fmt::format("is above its experts, or the limit of {}", most_experts_used));
  }
  for (int layer = 1; layer < layers; ++layer) {
    if (Settings{settings.metadata, layer}.count_or_zero("expert_used_count") != routing.used)
      settings.refuse("expert_used_count", "differs between layers");
  }
  routing.scale = settings.real("expert_weights_scale", 1);
  routing.groups = std::max<std::int64_t>(1, settings.count_or_zero("expert_group_count"));
  if (routing.groups == 1) return routing;
  routing.groups_used = settings.count("expert_group_used_count");
  const std::int64_t each = routing.experts / routing.groups;
  if (routing.experts % routing.groups != 0 || each < 2)
    settings.refuse("expert_group_count", "does not divide the experts into twos or more");
  if (routing.groups_used > routing.groups || routing.groups_used * each < routing.used)
    settings.refuse("expert_group_used_count", "does not suit the groups and the experts used");
  return routing;
}

// Some files count a block for multi-token prediction that they lack, which would cost a layer.
void check_unrun_blocks(const TensorIndex& index, const Settings& settings, int layers) {
  const std::vector<Block> unrun = group_blocks(index).extra;
  const auto predicts = [](const Block& block) { return block.has_prefix("nextn."); };
  if (settings.count("block_count") > layers && !unrun.empty() &&
      std::ranges::none_of(unrun, predicts))
    settings.refuse("nextn_predict_layers",
                    fmt::format("leaves out layer {}, an ordinary one", layers));
}

}  // namespace

Hyperparameters::Hyperparameters(const TensorSource& source, const Architecture& architecture)
    : settings{source.index().metadata}, width(settings.count("embedding_length")) {
  if (!settings.flag("attention.causal", true))
    settings.refuse("attention.causal", "is false, so it does not generate text");
  norm_epsilon = settings.real("attention.layer_norm_rms_epsilon",
                               settings.real("attention.layer_norm_epsilon", 0));
  if (norm_epsilon == 0) settings.refuse("attention.layer_norm_rms_epsilon", "is missing");

  const TensorInfo* table = source.find("token_embd.weight");
  if (table == nullptr) throw InputError("the model has no tensor 'token_embd.weight'");
  vocabulary = table->dim(1);

  for (const auto& shape : cache_shapes(source.index())) {
    const Settings own{settings.metadata, layers++};
    const CacheKind kind = shape ? shape->kind : CacheKind::full;
    attention.push_back(kind != CacheKind::recurrent ? read_attention(own, width, kind)
                                                     : AttentionSettings{});
    if (!shape || (shape->kind != CacheKind::full &&
                   !std::ranges::contains(architecture.other_caches, kind))) {
      throw InputError("cannot run this model: layer {} has a kind of attention that {} lacks",
                       own.layer, architecture.name);
    }
    if (shape->borrowed_from && !architecture.shares_caches)
      settings.refuse("attention.shared_kv_layers", "is not implemented for this architecture");
    caches.push_back(*shape);
  }
  const std::int64_t stated = settings.count("block_count");
  if (layers != stated && layers != stated - settings.count_or_zero("nextn_predict_layers"))
    settings.refuse("block_count", fmt::format("is {}, but it has {} layers", stated, layers));
  check_unrun_blocks(source.index(), settings, layers);
  routing = read_routing(settings, layers);
  architecture.configure(*this);
  take_share({}, {});
}

void Hyperparameters::take_share(const Share& of_group, const Cuts& cuts) {
  const auto units_of = [&](const std::string& tensor) {
    const auto cut = cuts.find(tensor);
    return cut != cuts.end() ? cut->second.units : 1;
  };
  share = of_group;
  cache_units.clear();
  for (int layer = 0; layer < layers; ++layer) {
    const std::int64_t units = units_of(fmt::format("blk.{}.attn_output.weight", layer));
    const std::int64_t own = share.of(units).size();
    const bool is_latent = caches[layer].kind == CacheKind::latent;
    AttentionSettings& heads = attention[layer];
    heads.heads = heads.heads * own / units;
    if (!is_latent) heads.kv_heads = heads.kv_heads * own / units;
    caches[layer] = caches[layer].with_heads(own, units);
    cache_units.push_back(is_latent ? 1 : units);
  }
  own_experts = share.of(routing.experts);
  const std::int64_t units = units_of("token_embd.weight");
  own_tokens = {vocabulary / units * share.of(units).begin,
                vocabulary / units * share.of(units).end};
}

}  // namespace baton
