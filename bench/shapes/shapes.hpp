#pragma once

// Models with the layers of published ones, for measuring speed and memory. To stay under about
// 2 GB, most have few layers, fewer experts and a vocabulary of 32,000.

#include <map>
#include <optional>
#include <string>

#include "planner/tensor_index.hpp"

namespace baton::bench {

// Without a type, matrices have a mix like Q4_K_M's. Rows that a type's blocks do not divide are
// Q8_0, or else F16.
std::map<std::string, TensorIndex> published_shapes(std::optional<TensorType> type = {});

}  // namespace baton::bench
