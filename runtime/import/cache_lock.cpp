#include "runtime/import/cache_lock.hpp"

#include <fcntl.h>
#include <sys/file.h>

#include <cerrno>
#include <thread>

#include "base/error.hpp"

namespace baton {

Descriptor lock_folder(const std::filesystem::path& folder, const Progress& progress) {
  create_directories(folder);
  Descriptor lock(::open((folder / "lock").c_str(), O_CREAT | O_RDWR | O_CLOEXEC, 0666));
  while (!lock || ::flock(lock.get(), LOCK_EX | LOCK_NB) != 0) {
    if (!lock || errno != EWOULDBLOCK) {
      throw Error("cannot lock {}: {}", folder.string(), system_error_text());
    }
    if (progress) progress("waiting for another process to prepare this model", 0, 0);
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
  }
  return lock;
}

}  // namespace baton
