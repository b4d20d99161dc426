#include "runtime/pipeline/model_location.hpp"

#include "base/user_dirs.hpp"

namespace baton {

namespace fs = std::filesystem;

fs::path ModelLocation::likely_place(const fs::path& cache) const {
  std::error_code unreadable;
  if (ckpt_dir.empty()) return fs::is_regular_file(path, unreadable) ? fs::path(path) : cache;
  const fs::path folder = expand_home(ckpt_dir);
  const fs::path same_name = folder / fs::path(path).filename();
  return fs::is_regular_file(same_name, unreadable) ? same_name : folder;
}

fs::path ModelLocation::resolve(const SourceOptions& options) const {
  const fs::path place = likely_place(options.cache);
  if (place != options.cache || !ckpt_dir.empty())
    return resolve_model(place.string(), {}, options);
  if (name.starts_with("hf:")) return resolve_model(name, {}, options);
  throw InputError("it has no {}; copy the model to that node, and set the node's ckpt_dir", path);
}

}  // namespace baton
