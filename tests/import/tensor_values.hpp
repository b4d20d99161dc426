#pragma once

#include <ggml.h>

#include <algorithm>
#include <cstring>
#include <vector>

#include "base/file.hpp"
#include "planner/tensor_index.hpp"

namespace baton::testing {

inline const TensorInfo& tensor_named(const TensorIndex& index, std::string_view name) {
  const auto found = std::ranges::find(index.tensors, name, &TensorInfo::name);
  if (found == index.tensors.end()) throw Error("no tensor {}", name);
  return *found;
}

inline std::vector<float> tensor_values(const TensorIndex& index, std::string_view name) {
  const TensorInfo& tensor = tensor_named(index, name);
  std::vector<std::byte> stored(tensor.bytes());
  InputFile(index.files[tensor.file]).read(tensor.offset, stored);
  std::vector<float> values(tensor.elements());
  if (tensor.type.id == GGML_TYPE_F32) {
    std::memcpy(values.data(), stored.data(), stored.size());
  } else {
    ggml_get_type_traits(static_cast<ggml_type>(tensor.type.id))
        ->to_float(stored.data(), values.data(), tensor.elements());
  }
  return values;
}

}  // namespace baton::testing
