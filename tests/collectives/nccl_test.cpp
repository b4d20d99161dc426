#include <cuda_runtime_api.h>
#include <doctest/doctest.h>

#include <cstdio>
#include <numeric>

#include "tests/collectives/back_end.hpp"

namespace baton::testing {
namespace {

struct DeviceMemory {
  explicit DeviceMemory(std::span<const std::byte> contents) {
    void* memory = nullptr;
    REQUIRE(cudaMalloc(&memory, contents.size()) == cudaSuccess);
    bytes = {static_cast<std::byte*>(memory), contents.size()};
    copy(bytes, contents);
  }
  DeviceMemory(const DeviceMemory&) = delete;
  DeviceMemory& operator=(const DeviceMemory&) = delete;
  ~DeviceMemory() { cudaFree(bytes.data()); }

  static void copy(std::span<std::byte> to, std::span<const std::byte> from) {
    REQUIRE(cudaMemcpy(to.data(), from.data(), from.size(), cudaMemcpyDefault) == cudaSuccess);
    REQUIRE(cudaStreamSynchronize(nullptr) == cudaSuccess);
  }

  std::span<std::byte> bytes;
};

bool uses_devices(const std::function<void(GroupSpec&)>& adjust) {
  std::atomic<int> users = 0;
  Ranks{2, adjust}.run([&](ProcessGroup& group) { users += group.device() != nullptr ? 1 : 0; });
  CHECK(users != 1);
  return users > 0;
}

}  // namespace

int most_ranks() {
  int gpus = 0;
  if (cudaGetDeviceCount(&gpus) == cudaSuccess && gpus > 0) return gpus;
  std::fputs("Skipped: there is no CUDA device.\n", stderr);
  std::_Exit(77);
}

NetworkOptions network_options() { return {.device_library = nccl_library()}; }
std::optional<GpuOffer> offer_of(int rank) { return GpuOffer{rank % most_ranks(), "here"}; }

Collectives& collectives_of(ProcessGroup& group) {
  REQUIRE(group.device() != nullptr);
  return *group.device();
}

void in_its_memory(std::span<std::byte> bytes,
                   const std::function<void(std::span<std::byte>)>& use) {
  const DeviceMemory memory(bytes);
  use(memory.bytes);
  DeviceMemory::copy(bytes, memory.bytes);
}

TEST_CASE("NCCL is used only with a GPU for each rank, and between machines only where all allow") {
  CHECK_FALSE(uses_devices([](GroupSpec& spec) { spec.gpu = {0, "here"}; }));
  CHECK_FALSE(uses_devices([](GroupSpec& spec) {
    if (spec.rank == 1) spec.gpu.reset();
  }));
  if (most_ranks() < 2) return;
  for (const int willing : {0, 1, 2}) {
    CHECK(uses_devices([&](GroupSpec& spec) {
            spec.gpu = {spec.rank, std::to_string(spec.rank), spec.rank < willing};
          }) == (willing == 2));
  }
}

TEST_CASE("a post does not wait for its receiver, and carries the bytes as they were") {
  if (most_ranks() < 2) return;
  std::vector<int> numbers(1000);
  std::iota(numbers.begin(), numbers.end(), 0);
  const auto bytes = std::as_bytes(std::span(numbers));
  Ranks{2}.run([&](ProcessGroup& group) {
    std::vector<std::byte> got(bytes.size());
    if (group.host().rank() == 0) {
      const DeviceMemory sent(bytes);
      group.device()->post({sent.bytes.first(12), sent.bytes.subspan(12)}, 1);
      DeviceMemory::copy(sent.bytes, got);
      group.host().barrier();
      return group.host().barrier();
    }
    const DeviceMemory front{std::span(got).first(2000)};
    group.host().barrier();
    group.device()->collect({front.bytes, std::span(got).subspan(2000)}, 0);
    DeviceMemory::copy(got, front.bytes);
    CHECK(std::ranges::equal(got, bytes));
    group.host().barrier();
  });
}

}  // namespace baton::testing
