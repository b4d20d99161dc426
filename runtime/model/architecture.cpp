#include "runtime/model/architecture.hpp"

#include <fmt/ranges.h>

namespace baton {

namespace {

constexpr std::array architectures{
    &deepseek2_architecture, &deepseek4_architecture,  &gemma3_architecture,
    &gemma4_architecture,    &glm4moe_architecture,    &glm5_next_architecture,
    &glm_dsa_architecture,   &gpt2_architecture,       &gpt_oss_architecture,
    &llama_architecture,     &minimax_m2_architecture, &mistral3_architecture,
    &qwen2_architecture,     &qwen35_architecture,     &qwen35moe_architecture,
    &qwen3_architecture,     &qwen3moe_architecture,   &qwen3next_architecture,
};

}  // namespace

const Architecture& find_architecture(const Metadata& metadata) {
  const auto& name = metadata.get<std::string>("general.architecture");
  std::vector<std::string_view> known;
  for (const Architecture* architecture : architectures) {
    if (architecture->name == name) return *architecture;
    known.push_back(architecture->name);
  }
  throw InputError("unsupported architecture '{}'; baton runs {}", name, fmt::join(known, ", "));
}

}  // namespace baton
