#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "runtime/import/model_map.hpp"
#include "runtime/import/safetensors.hpp"

namespace baton {

// One stored tensor on its way into a GGUF.
struct TensorTransfer {
  StoredTensor source;
  std::string target;
  std::vector<std::int64_t> shape;  // in the GGUF, outermost first
  Module::Layout layout = Module::Layout::plain;
  std::int64_t head_size = 0;

  // Hands over the GGUF's rows in order, a few megabytes at a time.
  void read_rows(const std::function<void(std::span<const float>)>& take) const;
};

// In the order that the model uses them. Throws InputError naming a tensor that is missing, has
// the wrong shape, or has no place in the map.
std::vector<TensorTransfer> match_tensors(const ModelMap& map, StoredTensors stored);

}  // namespace baton
