#pragma once

#include <cstdint>
#include <filesystem>
#include <iosfwd>
#include <string>
#include <string_view>
#include <vector>

#include "base/units.hpp"
#include "planner/metadata.hpp"

namespace baton {

// One of ggml's element types.
struct TensorType {
  int id = 0;  // a ggml_type

  // Takes ggml's names in either case. Throws InputError.
  static TensorType parse(std::string_view name);

  std::string name() const;  // upper case, as in a manifest: "Q4_K"
  std::int64_t block_elements() const;
  Bytes block_bytes() const;

  auto operator<=>(const TensorType&) const = default;
};

struct TensorInfo {
  std::string name;
  std::vector<std::int64_t> dims;  // innermost first; the readers drop trailing 1s
  TensorType type;
  std::size_t file = 0;  // into TensorIndex::files
  Bytes offset = 0;      // from the start of that file

  std::int64_t dim(std::size_t axis) const { return axis < dims.size() ? dims[axis] : 1; }
  std::int64_t elements() const;
  Bytes bytes() const;
};

// What a checkpoint holds, without its weights. A manifest gives no files and no metadata.
struct TensorIndex {
  std::vector<TensorInfo> tensors;  // names are unique
  Metadata metadata;
  std::vector<std::filesystem::path> files;
};

// Far above any real checkpoint, and low enough that sums of sizes cannot overflow.
inline constexpr std::size_t max_tensors = 1'000'000;
inline constexpr Bytes max_checkpoint_bytes = 1'000'000 * gigabyte;

// The readers throw InputError naming the file, the line or tensor, and the cause.

// Reads headers only, and checks that each file is long enough for its tensors. Any shard of a
// split file finds the others.
TensorIndex read_gguf_index(const std::filesystem::path& path);

TensorIndex read_manifest(const std::filesystem::path& path);

// A GGUF or a manifest, whichever the file is.
TensorIndex read_index(const std::filesystem::path& path);

void write_manifest(const TensorIndex& index, std::ostream& out);

}  // namespace baton
