#pragma once

#include <filesystem>

#include "base/file.hpp"
#include "base/progress.hpp"

namespace baton {

// Creates `folder` and waits until no other process or thread holds its lock. Closing the result
// releases the lock, as does the end of the process.
[[nodiscard]] Descriptor lock_folder(const std::filesystem::path& folder, const Progress& progress);

}  // namespace baton
