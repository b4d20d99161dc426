#pragma once

#include <string>
#include <string_view>
#include <unordered_map>

#include "base/file.hpp"
#include "planner/tensor_index.hpp"

namespace baton {

// Where a stage's weights come from: a GGUF, or its shards. Thread-safe.
class TensorSource {
 public:
  // Throws InputError for a manifest, which has no weights.
  explicit TensorSource(TensorIndex index);
  TensorSource(const TensorSource&) = delete;
  TensorSource& operator=(const TensorSource&) = delete;

  const TensorIndex& index() const { return index_; }

  // Null if there is no such tensor.
  const TensorInfo* find(std::string_view name) const;

  void read(const TensorInfo& tensor, Bytes offset, std::span<std::byte> into) const;

  // Tells models apart without reading them whole: a hash of the architecture's settings, each
  // tensor's name, shape and type, and samples of its start, middle and end. The same for a file
  // and for its shards.
  std::string fingerprint() const;

 private:
  TensorIndex index_;
  std::vector<InputFile> files_;
  std::unordered_map<std::string_view, const TensorInfo*> by_name_;
};

}  // namespace baton
