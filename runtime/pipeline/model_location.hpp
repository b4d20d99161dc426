#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "runtime/import/model_source.hpp"

namespace baton {

// How a coordinator tells a worker where to look for the model.
struct ModelLocation {
  std::string path;       // the coordinator's own file
  std::string ckpt_dir;   // the node's, if given
  Bytes cache_quota = 0;  // likewise

  // The file that is meant to be the node's copy: the ckpt_dir itself, or the one in it with the
  // name of the coordinator's. Without a ckpt_dir, the one at the coordinator's path.
  std::optional<std::filesystem::path> named_copy() const;

  // Whatever model the ckpt_dir holds, imported first if need be. It may be another one.
  std::optional<std::filesystem::path> other_copy(const SourceOptions& options) const;
};

}  // namespace baton
