#include "probe/disk.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <random>

#include "base/error.hpp"
#include "base/read_queue.hpp"

namespace baton {
namespace {

namespace fs = std::filesystem;

constexpr Bytes read_bytes = Bytes{1} << 20;  // about one matrix of an expert
constexpr int reads_in_burst = 6;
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

// In bursts, as a layer's missing experts are read.
double rate_of_bursts(const UncachedFile& file, Bytes file_bytes, Seconds duration) {
  const AlignedMemory room = aligned_memory(reads_in_burst * read_bytes);
  std::fill_n(room.get(), reads_in_burst * read_bytes, std::byte{});
  std::array<ReadQueue::Read, reads_in_burst> reads;
  const ReadQueue queue(reads_in_burst);
  std::mt19937_64 random(std::random_device{}());
  Bytes total = 0;
  const Instant start = Clock::now();
  do {
    std::vector<ReadQueue::Read*> burst;
    for (ReadQueue::Read& read : reads) {
      if (!read.failure.empty()) return 0;
      read = {&file, random() % (file_bytes / read_bytes) * read_bytes, read_bytes,
              &room[burst.size() * read_bytes]};
      burst.push_back(&read);
    }
    for (std::size_t ended = queue.start(burst).size(); ended < burst.size();)
      ended += queue.wait().size();
    total += reads_in_burst * read_bytes;
  } while (Clock::now() < start + duration);
  return static_cast<double>(total) / Seconds(Clock::now() - start).count();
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
  return rate_of_bursts(UncachedFile(std::move(input)), size, duration);
} catch (const Error&) {
  return 0;
}

}  // namespace baton
