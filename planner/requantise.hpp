#pragma once

// precision_ladder: which weights are converted at load, and to what. The planner prices by this
// rule and the runtime converts by it.

#include <optional>
#include <string_view>

#include "planner/model_cost.hpp"

namespace baton {

// The type for a rung's name, such as "q4_k" or "int8". Empty if baton cannot convert to it.
std::optional<TensorType> ladder_type(std::string_view name);

// What `tensor` becomes on that rung. Only matrices change, and only to something smaller. Rows
// that the rung's blocks do not divide get the nearest type above it whose blocks do.
TensorType requantised_type(const TensorInfo& tensor, TensorType rung);

// The index as it is in memory afterwards. Its offsets mean nothing.
TensorIndex requantised(const TensorIndex& index, TensorType rung);

}  // namespace baton
