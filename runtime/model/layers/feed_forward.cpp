#include "runtime/model/layers/feed_forward.hpp"

#include <cmath>

namespace baton {
namespace {

// llama.cpp defines what a GGUF means, and in these networks it scales after the bias.
Tensor inner_linear(LayerBuilder& b, const std::string& name, Tensor x, std::int64_t outputs,
                    InnerScales scales) {
  Tensor y = b.biased(name, b.product(name, x, outputs));
  return takes_scale(b, name, scales) ? b.scaled(name, y) : y;
}

}  // namespace

bool takes_scale(const LayerBuilder& b, std::string_view name, InnerScales scales) {
  if (b.find(name, "scale") == nullptr) return false;
  if (scales == InnerScales::all || b.find(name)->type.id == GGML_TYPE_NVFP4) return true;
  b.parts().weights.dismiss(b.full_name(name, "scale"));
  return false;
}

// The limit is one number or one for each layer, and 0 means none.
GatedActivation clamped_swiglu(const Settings& settings, ExpertKind kind) {
  const bool has_own = kind == ExpertKind::shared && settings.has("swiglu_clamp_shexp");
  const std::string_view key = has_own ? "swiglu_clamp_shexp" : "swiglu_clamp_exp";
  const auto found = settings.metadata.values.find(settings.key(key));
  const auto* each = settings.has(key) ? std::get_if<std::vector<double>>(&found->second) : nullptr;
  if (each != nullptr && settings.layer >= std::ssize(*each))
    settings.refuse(key, fmt::format("has no entry for layer {}", settings.layer));
  const float limit =
      each != nullptr ? static_cast<float>((*each)[settings.layer]) : settings.real(key, 0);
  if (!std::isfinite(limit) || limit < 0) settings.refuse(key, "is out of range");
  if (limit == 0) return ggml_swiglu_split;
  return [limit](ggml_context* context, Tensor gate, Tensor up) {
    return ggml_swiglu_clamp(context, gate, up, limit);
  };
}

Tensor gated_feed_forward(LayerBuilder& b, Tensor x, const FeedForwardStyle& style) {
  const auto name = [&](const char* stem) { return fmt::format("ffn_{}{}", stem, style.suffix); };
  const std::int64_t inner = b.outputs_of(name("up"));
  Tensor up = inner_linear(b, name("up"), x, inner, style.scales);
  Tensor gate = inner_linear(b, name("gate"), x, inner, style.scales);
  return inner_linear(b, name("down"), style.activation(b.context(), gate, up), b.model().width,
                      style.scales);
}

Tensor gelu_feed_forward(LayerBuilder& b, Tensor x, InnerScales scales) {
  Tensor up = inner_linear(b, "ffn_up", x, b.outputs_of("ffn_up"), scales);
  return inner_linear(b, "ffn_down", ggml_gelu(b.context(), up), b.model().width, scales);
}

}  // namespace baton
