#pragma once

#include <vector>

#include "planner/tensor_index.hpp"

namespace baton {

// Whether any tensor is in a layer as Hugging Face names them, such as "model.layers.3.*".
bool has_hugging_face_names(const std::vector<TensorInfo>& tensors);

// The same weights as a GGUF would list them: under its names, innermost dim first, and with each
// layer's experts stacked. Throws InputError if a layer's experts are unlike, one is missing, or
// two tensors would get one name.
std::vector<TensorInfo> as_in_gguf(const std::vector<TensorInfo>& tensors);

}  // namespace baton
