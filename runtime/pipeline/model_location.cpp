#include "runtime/pipeline/model_location.hpp"

#include "base/user_dirs.hpp"

namespace baton {

namespace fs = std::filesystem;

std::optional<fs::path> ModelLocation::named_copy() const {
  const fs::path folder = expand_home(ckpt_dir);
  const std::vector<fs::path> places =
      ckpt_dir.empty() ? std::vector{fs::path(path)}
                       : std::vector{folder, folder / fs::path(path).filename()};
  for (std::error_code unreadable; const fs::path& place : places) {
    if (fs::is_regular_file(place, unreadable)) return place;
  }
  return std::nullopt;
}

std::optional<fs::path> ModelLocation::other_copy(const SourceOptions& options) const try {
  if (ckpt_dir.empty()) return std::nullopt;
  return resolve_model(expand_home(ckpt_dir).string(), {}, options);
} catch (const InputError&) {
  return std::nullopt;
}

}  // namespace baton
