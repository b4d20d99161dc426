#include "runtime/model/architecture.hpp"

#include <fmt/ranges.h>

namespace baton {

const Architecture& find_architecture(const Metadata& metadata) {
  const auto& name = metadata.get<std::string>("general.architecture");
  std::vector<std::string_view> known;
  for (const Architecture* architecture :
       {&llama_architecture, &qwen2_architecture, &qwen3_architecture, &gpt2_architecture}) {
    if (architecture->name == name) return *architecture;
    known.push_back(architecture->name);
  }
  throw InputError("unsupported architecture '{}'; baton runs {}", name, fmt::join(known, ", "));
}

}  // namespace baton
