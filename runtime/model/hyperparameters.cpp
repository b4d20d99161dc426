#include "runtime/model/hyperparameters.hpp"

#include <cmath>

#include "planner/blocks.hpp"

namespace baton {
namespace {

// The metadata under the architecture's own prefix.
struct Settings {
  const Metadata& metadata;

  std::string key(std::string_view name) const { return architecture_key(metadata, name); }

  std::int64_t count(std::string_view name, std::optional<std::int64_t> usual = {}) const {
    const auto stated = architecture_count(metadata, name);
    const std::int64_t value = stated.value_or(usual.value_or(0));
    if (value < 1) throw InputError("the model's '{}' is missing or zero", key(name));
    return value;
  }

  // Converters write 0 for a setting that is not in use.
  float real(std::string_view name, float usual) const {
    const auto value = static_cast<float>(metadata.get_or(key(name), 0.0));
    if (!std::isfinite(value) || value < 0) {
      throw InputError("the model's '{}' is {}, which is out of range", key(name), value);
    }
    return value > 0 ? value : usual;
  }

  [[noreturn]] void refuse(std::string_view name, std::string_view why) const {
    throw InputError("cannot run this model: its '{}' {}", key(name), why);
  }
};

RopeSettings read_rope(const Settings& settings, std::int64_t key_length) {
  RopeSettings rope{.dims = static_cast<int>(settings.count("rope.dimension_count", key_length))};
  if (rope.dims > key_length || rope.dims % 2 != 0) {
    settings.refuse("rope.dimension_count", "is odd or larger than a head");
  }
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

}  // namespace

Hyperparameters::Hyperparameters(const TensorSource& source) {
  const Settings settings{source.index().metadata};
  if (architecture_count(settings.metadata, "expert_count") > 0) {
    settings.refuse("expert_count", "asks for routed experts, which can be planned but not run");
  }
  if (!settings.metadata.get_or(settings.key("attention.causal"), true)) {
    settings.refuse("attention.causal", "is false, so it does not generate text");
  }
  layers = static_cast<int>(settings.count("block_count"));
  width = settings.count("embedding_length");
  heads = settings.count("attention.head_count");
  kv_heads = settings.count("attention.head_count_kv", heads);
  if (heads % kv_heads != 0)
    settings.refuse("attention.head_count_kv", "does not divide the heads");
  key_length = settings.count("attention.key_length", width / heads);
  value_length = settings.count("attention.value_length", width / heads);
  norm_epsilon = settings.real("attention.layer_norm_rms_epsilon",
                               settings.real("attention.layer_norm_epsilon", 0));
  if (norm_epsilon == 0) settings.refuse("attention.layer_norm_rms_epsilon", "is missing");
  attention_scale = settings.real("attention.scale", 1 / std::sqrt(static_cast<float>(key_length)));
  rope = read_rope(settings, key_length);

  const TensorInfo* table = source.find("token_embd.weight");
  if (table == nullptr) throw InputError("the model has no tensor 'token_embd.weight'");
  vocabulary = table->dim(1);

  for (const auto& shape : cache_shapes(source.index())) {
    if (!shape || shape->kind != CacheKind::full || shape->key_width != kv_heads * key_length ||
        shape->value_width != kv_heads * value_length) {
      throw InputError(
          "cannot run this model: layer {} does not use the same full attention as "
          "its settings describe",
          caches.size());
    }
    caches.push_back(*shape);
  }
  if (std::ssize(caches) != layers) {
    settings.refuse("block_count",
                    fmt::format("is {}, but it has {} layers", layers, caches.size()));
  }
}

}  // namespace baton
