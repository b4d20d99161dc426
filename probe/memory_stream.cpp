#include "probe/memory_stream.hpp"

#include <atomic>
#include <cstring>
#include <latch>
#include <thread>
#include <vector>

#include "base/uncached_file.hpp"

namespace baton {

double stream_memory(int threads, Bytes bytes, Seconds duration) {
  const Bytes each = bytes / threads;
  const AlignedMemory memory = aligned_memory(bytes);
  std::latch filled(threads);
  std::atomic<double> rate = 0;
  const auto read = [&](std::byte* own) {
    std::memset(own, 1, each);
    filled.arrive_and_wait();
    const Instant start = Clock::now();
    Bytes done = 0;
    // The C library's search is as wide as the processor allows, and never finds this.
    while (std::memchr(own, 0, each) == nullptr && (done += each) > 0 &&
           Clock::now() - start < duration) {
    }
    rate += static_cast<double>(done) / Seconds(Clock::now() - start).count();
  };
  std::vector<std::jthread> readers;
  readers.reserve(threads);
  for (int i = 0; i < threads; ++i) readers.emplace_back(read, &memory[i * each]);
  readers.clear();
  return rate;
}

}  // namespace baton
