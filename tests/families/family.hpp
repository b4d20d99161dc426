#pragma once

// A small model of each architecture, with weights of unit scale, so that every part of it shows in
// the logits. Every family goes through all of families_test.cpp and bench/check_logits.py.

#include <algorithm>
#include <map>
#include <string>
#include <vector>

#include "planner/tensor_index.hpp"
#include "runtime/text/token.hpp"

namespace baton::testing {

// Lists a model's settings and tensors. It starts with those that all models have.
class Recipe {
 public:
  static constexpr std::int64_t width = 256;
  static constexpr std::int64_t vocabulary = 320;

  Recipe(std::string architecture, int layers, TensorType type);

  int layers() const { return layers_; }

  // Under the architecture's prefix.
  void set(const std::string& key, Metadata::Value value);
  void set(const std::string& key, int value) { set(key, Metadata::Value(std::int64_t{value})); }

  // Tensors that follow are this layer's.
  void enter(int layer) { prefix_ = "blk." + std::to_string(layer) + '.'; }

  // Values are near 0 for a bias, near 1 for any other vector, and keep a matrix's input at scale.
  void floats(const std::string& full_name, std::vector<std::int64_t> dims);
  void norm(const std::string& name, std::int64_t length = width);
  void matrix(const std::string& name, std::int64_t inputs, std::int64_t outputs);
  void stack(const std::string& name, std::int64_t inputs, std::int64_t outputs,
             std::int64_t count);

  // Four heads of 64 on two, with their norm and output.
  void attention();
  void gated_network(const std::string& suffix = "");

  // A router, and the experts that it chooses from. It also sets their counts.
  void experts(int count, int used);

  TensorIndex index;

 private:
  std::string architecture_;
  int layers_;
  TensorType type_;
  std::string prefix_;
};

struct Family {
  std::string name;
  Recipe (*recipe)(TensorType);

  // Settings, each of which must change the logits far beyond the tolerance.
  std::map<std::string, Metadata::Value> breaks;
};

const std::vector<Family>& families();

inline Recipe recipe_of(std::string_view family, std::string_view type = "F32") {
  return std::ranges::find(families(), family, &Family::name)->recipe(TensorType::parse(type));
}

// Three windows long, for a family that has one.
std::vector<Token> family_prompt(int length = 120);

std::vector<Family> compressed_families();
std::vector<Family> latent_families();
std::vector<Family> llama_families();
std::vector<Family> qwen35_families();
std::vector<Family> window_families();

}  // namespace baton::testing
