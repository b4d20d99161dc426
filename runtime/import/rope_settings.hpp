#pragma once

#include "runtime/import/model_map.hpp"

namespace baton {

// Adds RoPE's base and scaling, and the context length that follows from them, to a map that has
// its head size. Reads `rope_parameters`, or the older `rope_theta` and `rope_scaling`.
void map_rope(const Json& config, ModelMap& map);

}  // namespace baton
