// Writes a GGUF of a named shape with random weights. Speed depends on the shape, not on training.

#include "runtime/model/seeded_model.hpp"

#include <map>

int main(int argc, char** argv) try {
  using baton::SeededModel;
  const std::map<std::string, SeededModel> shapes{
      {"llama", {.architecture = "llama", .layers = 10, .tied = true}},
      {"qwen2", {.architecture = "qwen2", .layers = 10}},
      {"qwen3", {.architecture = "qwen3", .layers = 10}},
      {"gpt2", {.architecture = "gpt2", .layers = 10, .tied = true}},
      {"llama-1b", {"llama", 16, 2048, 32, 8, 8192, 128256, 32768, true}},
      {"llama-8b", {"llama", 32, 4096, 32, 8, 14336, 128256, 32768, false}},
      {"qwen2-3b", {"qwen2", 36, 2048, 16, 2, 11008, 151936, 32768, true}}};
  if (argc != 4 || !shapes.contains(argv[1])) {
    fmt::print(stderr, "usage: seeded_model SHAPE TYPE OUT.gguf\nshapes:");
    for (const auto& [name, shape] : shapes) fmt::print(stderr, " {}", name);
    fmt::print(stderr, "\n");
    return 2;
  }
  SeededModel model = shapes.at(argv[1]);
  model.type = baton::TensorType::parse(argv[2]);
  model.write(argv[3]);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
