#pragma once

#include <string_view>

#include "runtime/model/layer_builder.hpp"

namespace baton {

// How a family of models computes. The same three functions declare the weights, check their
// shapes and build every graph.
struct Architecture {
  std::string_view name;  // GGUF's general.architecture
  Tensor (*embed)(LayerBuilder&);
  Tensor (*layer)(LayerBuilder&, Tensor hidden);
  Tensor (*head)(LayerBuilder&, Tensor hidden);
};

extern const Architecture llama_architecture;
extern const Architecture qwen2_architecture;
extern const Architecture qwen3_architecture;
extern const Architecture gpt2_architecture;

// Throws InputError, listing those there are.
const Architecture& find_architecture(const Metadata& metadata);

}  // namespace baton
