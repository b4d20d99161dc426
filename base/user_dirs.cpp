#include "base/user_dirs.hpp"

#include <pwd.h>
#include <unistd.h>

#include <cstdlib>

#include "base/error.hpp"

namespace baton {
namespace {

std::filesystem::path home_dir() {
  if (const char* home = std::getenv("HOME"); home != nullptr && *home != '\0') return home;
  if (const passwd* user = ::getpwuid(::getuid())) return user->pw_dir;
  throw Error("cannot find the home folder: set HOME");
}

// The XDG specification says to ignore a relative path.
std::filesystem::path xdg_dir(const char* variable, const char* under_home) {
  const char* value = std::getenv(variable);
  const bool usable = value != nullptr && *value == '/';
  return (usable ? std::filesystem::path(value) : home_dir() / under_home) / "baton";
}

}  // namespace

std::filesystem::path config_dir() { return xdg_dir("XDG_CONFIG_HOME", ".config"); }

std::filesystem::path cache_dir() { return xdg_dir("XDG_CACHE_HOME", ".cache"); }

std::filesystem::path state_dir() { return xdg_dir("XDG_STATE_HOME", ".local/state"); }

std::filesystem::path expand_home(const std::filesystem::path& path) {
  if (path.empty() || *path.begin() != "~") return path;
  return home_dir().concat(path.native().substr(1));
}

}  // namespace baton
