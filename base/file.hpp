#pragma once

#include <cstddef>
#include <filesystem>
#include <span>
#include <string>
#include <utility>

#include "base/units.hpp"

namespace baton {

// Owns a file descriptor.
class Descriptor {
 public:
  explicit Descriptor(int fd = -1) : fd_(fd) {}
  Descriptor(Descriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Descriptor();

  int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }

 private:
  int fd_;
};

// A regular file, open for reading at any offset from any thread.
class InputFile {
 public:
  // Throws InputError naming the path and the cause.
  explicit InputFile(std::filesystem::path path);

  // The same file with flags of its own, whatever is at the path by now.
  InputFile reopened() const;

  const std::filesystem::path& path() const { return path_; }
  Bytes size() const { return size_; }
  int descriptor() const { return fd_.get(); }

  // Fills all of `into`, or throws: InputError if the file ends first, Error if the read fails.
  void read(Bytes offset, std::span<std::byte> into) const;

 private:
  std::filesystem::path path_;
  Descriptor fd_;
  Bytes size_ = 0;
};

// A file that appears at its path whole or not at all. Without commit(), nothing is left behind,
// even if the process is killed, where the file system has unnamed files.
class AtomicFile {
 public:
  explicit AtomicFile(std::filesystem::path path, unsigned mode = 0666);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void write(std::span<const std::byte> bytes);

  // Syncs the file and puts it in place of whatever is at the path.
  void commit();

  // As commit(), but returns false and changes nothing if the path exists.
  bool commit_if_absent();

 private:
  void sync_and_name();

  std::filesystem::path path_;
  std::filesystem::path temporary_;
  Descriptor fd_;
  bool named_ = false;
};

// All of a file or pipe. Throws InputError if it cannot be read or holds more than `limit`.
std::string read_file(const std::filesystem::path& path, Bytes limit);

// The text for the current errno.
std::string system_error_text();

}  // namespace baton
