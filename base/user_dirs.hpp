#pragma once

#include <filesystem>

namespace baton {

// baton's folders under the XDG base directories. These only name them; callers create them.
std::filesystem::path config_dir();
std::filesystem::path cache_dir();
std::filesystem::path state_dir();

// Replaces a leading "~" with the home folder, as a shell would.
std::filesystem::path expand_home(const std::filesystem::path& path);

}  // namespace baton
