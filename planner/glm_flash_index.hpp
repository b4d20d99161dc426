#pragma once

#include "planner/tensor_index.hpp"

namespace baton {

// An index with the dimensions of GLM-5.3-Flash at about 2.3 bits a weight, for planning a large
// mixture of experts without a download. No weights lie behind it.
TensorIndex glm_flash_shaped_index();

}  // namespace baton
