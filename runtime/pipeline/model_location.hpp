#pragma once

#include <filesystem>
#include <string>

#include "runtime/import/model_source.hpp"

namespace baton {

// How a coordinator tells a worker where to look for the model.
struct ModelLocation {
  std::string name;      // the cluster file's `model`
  std::string path;      // the coordinator's own file
  std::string ckpt_dir;  // the node's, if given

  // The node's GGUF: in its ckpt_dir, else at the coordinator's path, else from the hub into
  // the cache. Throws InputError if it has none.
  std::filesystem::path resolve(const SourceOptions& options) const;

  // Where that file is or would be. Downloads nothing.
  std::filesystem::path likely_place(const std::filesystem::path& cache) const;
};

}  // namespace baton
