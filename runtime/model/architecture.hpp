#pragma once

#include <array>
#include <optional>
#include <string_view>

#include "runtime/model/layer_builder.hpp"

namespace baton {

// How a family of models computes. The same functions declare the weights, check their shapes and
// build every graph. docs/adding-an-architecture.md shows how to write them.
struct Architecture {
  std::string_view name;  // GGUF's general.architecture
  Tensor (*layer)(LayerBuilder&, Tensor hidden);

  // Changes what the common settings do not say, and refuses what the family does not implement.
  void (*configure)(Hyperparameters&) = [](Hyperparameters&) {};

  // A row is the residual streams and then Hyperparameters::carried_width more values.
  Tensor (*embed)(LayerBuilder&) = [](LayerBuilder& b) { return b.token_embedding(); };
  Tensor (*head)(LayerBuilder&, Tensor hidden) = [](LayerBuilder& b, Tensor hidden) {
    return b.logits(b.rms_norm("output_norm", hidden));
  };

  std::array<std::optional<CacheKind>, 2>
      other_caches;            // that its layers may have, besides a full one
  bool shares_caches = false;  // whether a layer may read an earlier one's
};

extern const Architecture deepseek2_architecture;
extern const Architecture deepseek4_architecture;
extern const Architecture gemma3_architecture;
extern const Architecture gemma4_architecture;
extern const Architecture glm4moe_architecture;
extern const Architecture glm5_next_architecture;
extern const Architecture glm_dsa_architecture;
extern const Architecture gpt2_architecture;
extern const Architecture gpt_oss_architecture;
extern const Architecture llama_architecture;
extern const Architecture minimax_m2_architecture;
extern const Architecture mistral3_architecture;
extern const Architecture qwen2_architecture;
extern const Architecture qwen3_architecture;
extern const Architecture qwen3moe_architecture;
extern const Architecture qwen35_architecture;
extern const Architecture qwen35moe_architecture;
extern const Architecture qwen3next_architecture;

// Throws InputError, listing those there are.
const Architecture& find_architecture(const Metadata& metadata);

}  // namespace baton
