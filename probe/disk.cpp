#include "probe/disk.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <future>
#include <random>

#include "base/error.hpp"
#include "base/uncached_file.hpp"

namespace baton {
namespace {

namespace fs = std::filesystem;

constexpr Bytes read_bytes = Bytes{1} << 20;  // about one matrix of an expert
constexpr Bytes least_file_bytes = 32 * read_bytes;

fs::path nearest_existing(const fs::path& place) {
  std::error_code unreadable;
  fs::path path = fs::absolute(place);
  while (!fs::exists(path, unreadable) && path.has_relative_path()) path = path.parent_path();
  return path;
}

// Random, so that a compressing file system stores all of it. Only the open file remains.
InputFile write_sample(const fs::path& folder) {
  std::string name = folder / ".baton-probe-XXXXXX";
  const Descriptor out(::mkostemp(name.data(), O_CLOEXEC));
  if (!out) throw Error("cannot write in {}", folder.string());
  ::unlink(name.c_str());
  std::vector<std::uint64_t> words(read_bytes / sizeof(std::uint64_t));
  std::ranges::generate(words, std::mt19937_64());
  for (Bytes written = 0; written < least_file_bytes; written += read_bytes) {
    ++words[0];
    if (::write(out.get(), words.data(), read_bytes) != ssize_t{read_bytes})
      throw Error("cannot write in {}", folder.string());
  }
  ::fdatasync(out.get());
  return InputFile(fmt::format("/proc/self/fd/{}", out.get()));
}

Bytes read_until(Instant deadline, const UncachedFile& file, Bytes file_bytes) {
  const AlignedMemory room = aligned_memory(read_bytes);
  std::mt19937_64 random(std::random_device{}());
  Bytes total = 0;
  do {
    file.read(random() % (file_bytes / read_bytes) * read_bytes, read_bytes, room.get());
    total += read_bytes;
  } while (Clock::now() < deadline);
  return total;
}

}  // namespace

Bytes free_disk_bytes(const fs::path& place) {
  std::error_code error;
  const fs::space_info space = fs::space(nearest_existing(place), error);
  return error ? 0 : space.available;
}

double uncached_read_rate(const fs::path& place, Seconds duration) try {
  const fs::path path = nearest_existing(place);
  const bool is_file = fs::is_regular_file(path);
  InputFile input = is_file && fs::file_size(path) >= least_file_bytes
                        ? InputFile(path)
                        : write_sample(is_file ? path.parent_path() : path);
  const Bytes size = input.size();
  const UncachedFile file(std::move(input));
  const Instant start = Clock::now();
  std::vector<std::future<Bytes>> readers(parallel_disk_reads);
  for (auto& reader : readers)
    reader = std::async(std::launch::async, read_until, after(duration), std::cref(file), size);
  Bytes total = 0;
  for (auto& reader : readers) total += reader.get();
  return static_cast<double>(total) / Seconds(Clock::now() - start).count();
} catch (const Error&) {
  return 0;
}

}  // namespace baton
