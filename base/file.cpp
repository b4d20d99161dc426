#include "base/file.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <random>
#include <system_error>

#include "base/error.hpp"

namespace baton {
namespace {

Descriptor open_to_read(const std::filesystem::path& path, int flags) {
  Descriptor fd(::open(path.c_str(), O_RDONLY | O_CLOEXEC | flags));
  if (!fd) throw InputError("cannot open {}: {}", path.string(), system_error_text());
  return fd;
}

[[noreturn]] void fail_to_write(const std::filesystem::path& path) {
  throw Error("cannot write {}: {}", path.string(), system_error_text());
}

}  // namespace

std::string system_error_text() { return std::generic_category().message(errno); }

Descriptor::~Descriptor() {
  if (fd_ >= 0) ::close(fd_);
}

// Without O_NONBLOCK, opening a named pipe would wait for a writer.
InputFile::InputFile(std::filesystem::path path)
    : path_(std::move(path)), fd_(open_to_read(path_, O_NONBLOCK)) {
  struct stat status{};
  if (::fstat(fd_.get(), &status) != 0 || !S_ISREG(status.st_mode)) {
    throw InputError("{} is not a regular file", path_.string());
  }
  size_ = status.st_size;
}

InputFile InputFile::reopened() const {
  InputFile again(fmt::format("/proc/self/fd/{}", fd_.get()));
  again.path_ = path_;
  return again;
}

void InputFile::read(Bytes offset, std::span<std::byte> into) const {
  while (!into.empty()) {
    const ssize_t count = ::pread(fd_.get(), into.data(), into.size(), static_cast<off_t>(offset));
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) throw Error("cannot read {}: {}", path_.string(), system_error_text());
    if (count == 0) {
      throw InputError("{} is truncated: it ends before byte {}", path_.string(),
                       offset + into.size());
    }
    offset += count;
    into = into.subspan(count);
  }
}

AtomicFile::AtomicFile(std::filesystem::path path, unsigned mode)
    : path_(std::move(path)),
      temporary_(fmt::format("{}.{:08x}.tmp", path_.string(), std::random_device{}())) {
  std::error_code ignored;
  const auto status = std::filesystem::status(path_, ignored);
  if (exists(status) && !is_regular_file(status)) {
    throw InputError("cannot write {}: it is not a regular file", path_.string());
  }
  const auto folder = std::filesystem::absolute(path_).parent_path();
  fd_ = Descriptor(::open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, mode));
  if (fd_) return;
  fd_ = Descriptor(::open(temporary_.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, mode));
  if (!fd_) throw InputError("cannot write {}: {}", path_.string(), system_error_text());
  named_ = true;
}

AtomicFile::~AtomicFile() {
  if (named_) ::unlink(temporary_.c_str());
}

void AtomicFile::write(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(fd_.get(), bytes.data(), bytes.size());
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail_to_write(path_);
    bytes = bytes.subspan(count);
  }
}

void AtomicFile::sync_and_name() {
  if (::fsync(fd_.get()) != 0) fail_to_write(path_);
  const std::string self = fmt::format("/proc/self/fd/{}", fd_.get());
  if (!named_ &&
      ::linkat(AT_FDCWD, self.c_str(), AT_FDCWD, temporary_.c_str(), AT_SYMLINK_FOLLOW) != 0) {
    fail_to_write(path_);
  }
  named_ = true;
}

void AtomicFile::commit() {
  sync_and_name();
  if (::rename(temporary_.c_str(), path_.c_str()) != 0) fail_to_write(path_);
  named_ = false;
}

bool AtomicFile::commit_if_absent() {
  sync_and_name();
  if (::link(temporary_.c_str(), path_.c_str()) == 0) return true;
  if (errno != EEXIST) fail_to_write(path_);
  return false;
}

std::string read_file(const std::filesystem::path& path, Bytes limit) {
  const Descriptor fd = open_to_read(path, 0);
  std::string text;
  std::array<char, 1 << 16> buffer{};
  while (const ssize_t count = ::read(fd.get(), buffer.data(), buffer.size())) {
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) throw InputError("cannot read {}: {}", path.string(), system_error_text());
    text.append(buffer.data(), count);
    if (text.size() > limit) {
      throw InputError("{} is larger than the limit of {}", path.string(), format_bytes(limit));
    }
  }
  return text;
}

}  // namespace baton
