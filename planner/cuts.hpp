#pragma once

// Where a model's tensors may be cut for a group. The planner prices by this and the runtime loads
// by it, so that the two cannot drift.

#include <map>
#include <optional>

#include "planner/tensor_index.hpp"

namespace baton {

// What is divided as one. All but the last belong to a layer.
enum class Part { heads, columns, shared_columns, experts, vocabulary };

struct Cut {
  Part part = Part::heads;
  int axis = 0;
  std::int64_t units = 1;  // whole heads, quantisation blocks or experts
  // Lengths along the axis, each of which divides into those units. A fused matrix has several.
  std::vector<std::int64_t> sections;
};

using Cuts = std::map<std::string, Cut, std::less<>>;  // by tensor

// A tensor that has no cut stays whole. With `rung`, the cuts also suit the converted types.
Cuts cuts_of(const TensorIndex& index, std::optional<TensorType> rung = std::nullopt);

}  // namespace baton
