#include "runtime/import/rope_settings.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace baton {
namespace {

// What each frequency is divided by: 1 for short waves, `factor` for long ones, and a blend
// between.
std::vector<float> llama3_divisors(const Json& rope, double base, std::int64_t head_size) {
  const double factor = rope["factor"].as_positive();
  const double low = rope["low_freq_factor"].as_positive();
  const double high = rope["high_freq_factor"].as_positive();
  if (high < low) rope["high_freq_factor"].refuse("is less than low_freq_factor");
  const double trained = rope["original_max_position_embeddings"].as_positive();
  std::vector<float> divisors;
  for (std::int64_t i = 0; i < head_size; i += 2) {
    const double frequency = std::pow(base, -static_cast<double>(i) / head_size);
    const double turns = trained * frequency / (2 * std::numbers::pi);
    const double kept = turns >= high ? 1 : turns <= low ? 0 : (turns - low) / (high - low);
    divisors.push_back(static_cast<float>(1 / (kept + (1 - kept) / factor)));
  }
  return divisors;
}

void map_yarn(const Json& rope, std::int64_t context, ModelMap& map) {
  const std::int64_t trained = rope["original_max_position_embeddings"].as_count_or(context);
  const double factor = rope["factor"].as_positive_or(static_cast<double>(context) / trained);
  if (factor < 1 || factor > 1024) rope["factor"].refuse("must be from 1 to 1024");
  rope["beta_fast"].expect(32.0);
  rope["beta_slow"].expect(1.0);
  rope["truncate"].expect(true);
  if (rope["mscale"].as_or(0.0) != 0) rope["mscale_all_dim"].expect(0.0);
  const double usual_gain = 1 + 0.1 * std::log(factor);
  if (std::abs(rope["attention_factor"].as_or(usual_gain) - usual_gain) > 1e-4) {
    rope["attention_factor"].refuse();
  }
  map.set("rope.scaling.type", std::string("yarn"));
  map.set("rope.scaling.factor", factor);
  map.set("rope.scaling.original_context_length", trained);
  // Qwen's instructions turn YaRN on and leave max_position_embeddings as it was.
  map.set("context_length", std::max(context, static_cast<std::int64_t>(trained * factor)));
}

}  // namespace

void map_rope(const Json& config, ModelMap& map) {
  const Json rope = config["rope_scaling"] ? config["rope_scaling"] : config["rope_parameters"];
  config["partial_rotary_factor"].expect(1.0);
  rope["partial_rotary_factor"].expect(1.0);
  config["rope_interleaved"].expect(false);
  if (rope["full_attention"]) rope["full_attention"].refuse();
  if (map.head_size % 2 != 0) config["head_dim"].refuse("must be even");

  const double base = rope["rope_theta"].as_positive_or(config["rope_theta"].as_positive_or(
      config["rope_parameters"]["rope_theta"].as_positive_or(10'000)));
  const std::int64_t context = config["max_position_embeddings"].as_count();
  map.set("context_length", context);
  map.set("rope.freq_base", base);
  map.set("rope.dimension_count", map.head_size);

  const Json type = rope["rope_type"] ? rope["rope_type"] : rope["type"];
  const auto name = type.as_or<std::string>("default");
  if (name == "linear") {
    map.set("rope.scaling.type", name);
    map.set("rope.scaling.factor", rope["factor"].as_positive());
  } else if (name == "yarn") {
    map_yarn(rope, context, map);
  } else if (name == "llama3" && map.architecture == "llama") {
    map.computed["rope_freqs.weight"] = llama3_divisors(rope, base, map.head_size);
  } else if (name != "default") {
    type.refuse();
  }
}

}  // namespace baton
