// Measures what bounds the kernels: reading memory, and on a CPU with AVX-512 VNNI, multiplying.
// Usage: limits THREADS

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <thread>

#include "base/text.hpp"
#include "base/uncached_file.hpp"
#include "base/units.hpp"

using namespace baton;

namespace {

constexpr Bytes read_bytes = 800 * megabyte;
constexpr long dot_rounds = 10'000'000;

// The median of nine passes, in each of which every thread does work(its number).
double seconds_for(int threads, const auto& work) {
  std::array<double, 9> passes{};
  for (double& seconds : passes) {
    const Instant start = Clock::now();
    std::vector<std::jthread> running(threads);
    for (int i = 0; i < threads; ++i) running[i] = std::jthread(work, i);
    running.clear();
    seconds = Seconds(Clock::now() - start).count();
  }
  std::ranges::sort(passes);
  return passes[passes.size() / 2];
}

// One byte brings its whole line.
void read_lines(const volatile std::byte* data, Bytes size) {
  for (Bytes at = 0; at < size; at += 64) [[maybe_unused]]
    const std::byte one = data[at];
}

#ifdef __x86_64__
// Twelve independent sums, each of 64 products a round.
void multiply_bytes(int /*thread*/) {
  for (long round = 0; round < dot_rounds; ++round)
    asm volatile(
        ".irp sum,20,21,22,23,24,25,26,27,28,29,30,31\nvpdpbusd %zmm16,%zmm17,%zmm\\sum\n.endr");
}
#endif

}  // namespace

int main(int argc, char** argv) try {
  const int threads = std::max(1, argc > 1 ? parse_number<int>(argv[1]).value() : 1);
  const AlignedMemory memory = aligned_memory(read_bytes);
  std::memset(memory.get(), 1, read_bytes);
  const Bytes each = read_bytes / threads;
  const double reading = seconds_for(threads, [&](int i) { read_lines(&memory[i * each], each); });
  fmt::print("{:.1f} GB/s read\n", read_bytes / reading / 1e9);
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512vnni")) {
    fmt::print("{:.0f} G products of bytes a second\n",
               12.0 * 64 * dot_rounds * threads / seconds_for(threads, multiply_bytes) / 1e9);
  }
#endif
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
