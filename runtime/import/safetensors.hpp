#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "base/file.hpp"

namespace baton {

struct StoredTensor {
  std::string name;
  std::string dtype;
  std::vector<std::int64_t> shape;  // outermost first
  std::shared_ptr<const InputFile> file;
  Bytes offset = 0;
  Bytes bytes = 0;

  // Throws InputError unless this is F32, F16 or BF16 data of that shape.
  void expect(const std::vector<std::int64_t>& wanted_shape) const;

  // Reads from element `first` on, after expect().
  void read(std::int64_t first, std::span<float> into) const;
};

using StoredTensors = std::map<std::string, StoredTensor>;

inline constexpr std::string_view whole_weights_name = "model.safetensors";
inline constexpr std::string_view weights_index_name = "model.safetensors.index.json";

// The files that a sharded checkpoint's index names. All are in the index's own folder.
std::set<std::string> shard_names(const std::filesystem::path& index);

// Reads the headers of a checkpoint, whole or sharded. Throws InputError.
StoredTensors read_safetensors(const std::filesystem::path& folder);

}  // namespace baton
