#pragma once

#include <cstddef>
#include <filesystem>
#include <span>
#include <vector>

#include "base/file.hpp"
#include "planner/tensor_index.hpp"

namespace baton {

// Every type that GgufWriter can convert to.
std::vector<TensorType> writable_types();

// Writes a GGUF front to back, holding no more than the rows it is handed. The file appears only
// when finish() succeeds.
class GgufWriter {
 public:
  // Integers are stored as uint32, floats as float32 and integer arrays as int32, which is what
  // llama.cpp expects. Only the name, dims and type of each tensor are used. Throws InputError for
  // a tensor that a GGUF cannot hold.
  GgufWriter(const std::filesystem::path& path, const Metadata& metadata,
             std::vector<TensorInfo> tensors);

  // Converts whole rows to the current tensor's type and appends them. Tensors are filled in the
  // order they were listed, and one call stays within one tensor. Values must be finite.
  void append_rows(std::span<const float> values);

  // Likewise, for bytes that are already of the tensor's type.
  void append_bytes(std::span<const std::byte> bytes);

  void finish();

 private:
  AtomicFile file_;
  std::vector<TensorInfo> tensors_;
  std::size_t current_ = 0;
  Bytes written_of_current_ = 0;
};

}  // namespace baton
