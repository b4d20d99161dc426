#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "planner/metadata.hpp"
#include "runtime/import/json.hpp"

namespace baton {

// One of a checkpoint's modules, that is a weight and perhaps a bias, and its name in a GGUF.
struct Module {
  enum class Layout {
    plain,
    transposed,   // stored with inputs outermost, as GPT-2's Conv1D is
    rotary_pairs  // RoPE's pairs are half a head apart, and the GGUF wants them adjacent
  };

  std::string source;
  std::string target;
  std::vector<std::int64_t> shape;  // outputs, then inputs
  bool bias = false;
  Layout layout = Layout::plain;
};

// How one configuration of an architecture becomes a GGUF.
struct ModelMap {
  // Sets "<architecture>.<key>".
  void set(std::string_view key, Metadata::Value value) {
    metadata.values[fmt::format("{}.{}", architecture, key)] = std::move(value);
  }

  std::string architecture;
  Metadata metadata;
  std::int64_t vocabulary = 0;
  std::int64_t layer_count = 0;
  std::int64_t head_size = 0;
  bool tied = false;  // the embedding is also the head

  std::string root;       // starts every name but the head's, unless the checkpoint leaves it out
  std::string embedding;  // the module
  std::string layers;     // the list of layers
  std::vector<Module> outer_modules;
  std::vector<Module> layer_modules;
  std::vector<std::string> unused;  // endings of tensors that are only cached constants
  std::map<std::string, std::vector<float>> computed;  // vectors that come from the configuration
};

// Throws InputError naming an architecture or setting that is not supported.
ModelMap map_model(const Json& config);

}  // namespace baton
