#include "probe/disk.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <memory>
#include <random>

#include "base/file.hpp"

namespace baton {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t read_bytes = std::size_t{2} << 20;  // about one expert
constexpr Bytes least_file_bytes = 16 * read_bytes;

// Direct I/O needs aligned memory.
struct alignas(4096) Block {
  std::array<std::uint64_t, read_bytes / sizeof(std::uint64_t)> words;
};

fs::path nearest_existing(const fs::path& place) {
  std::error_code unreadable;
  fs::path path = fs::absolute(place);
  while (!fs::exists(path, unreadable) && path.has_relative_path()) path = path.parent_path();
  return path;
}

// Random, so that a compressing file system stores all of it.
Descriptor write_sample(const fs::path& folder, Block& block) {
  std::string name = folder / ".baton-probe-XXXXXX";
  Descriptor file(::mkostemp(name.data(), O_CLOEXEC));
  if (!file) return file;
  ::unlink(name.c_str());
  std::ranges::generate(block.words, std::mt19937_64());
  for (Bytes written = 0; written < least_file_bytes; written += read_bytes) {
    ++block.words[0];
    if (::write(file.get(), &block, read_bytes) != ssize_t{read_bytes}) return Descriptor();
  }
  ::fdatasync(file.get());
  return file;
}

}  // namespace

Bytes free_disk_bytes(const fs::path& place) {
  std::error_code error;
  const fs::space_info space = fs::space(nearest_existing(place), error);
  return error ? 0 : space.available;
}

double uncached_read_rate(const fs::path& place, Seconds duration) {
  const fs::path path = nearest_existing(place);
  const auto block = std::make_unique<Block>();
  const bool is_file = fs::is_regular_file(path);
  const Bytes size = std::max(is_file ? fs::file_size(path) : 0, least_file_bytes);
  const Descriptor file = is_file && fs::file_size(path) == size
                              ? Descriptor(::open(path.c_str(), O_RDONLY | O_CLOEXEC))
                              : write_sample(is_file ? path.parent_path() : path, *block);
  if (!file) return 0;
  const bool direct = ::fcntl(file.get(), F_SETFL, O_DIRECT) == 0;

  std::mt19937_64 random(std::random_device{}());
  const Instant start = Clock::now();
  Bytes total = 0;
  do {
    const auto offset = static_cast<off_t>(random() % (size / read_bytes) * read_bytes);
    if (!direct) ::posix_fadvise(file.get(), offset, read_bytes, POSIX_FADV_DONTNEED);
    if (::pread(file.get(), block.get(), read_bytes, offset) != ssize_t{read_bytes}) return 0;
    total += read_bytes;
  } while (Clock::now() - start < duration);
  return static_cast<double>(total) / Seconds(Clock::now() - start).count();
}

}  // namespace baton
