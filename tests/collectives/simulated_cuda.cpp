// Stands in for CUDA's runtime and NCCL, with threads for GPUs and host memory for theirs. It runs
// baton's side of the back end where there is no GPU, and shows nothing about the real libraries.

#include <cuda_runtime_api.h>
#include <nccl.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <deque>
#include <functional>
#include <map>
#include <mutex>

#include "transport/reduce.hpp"

struct CUstream_st {
  std::deque<std::function<bool()>> work;  // each is true once it is done

  bool drain() {
    while (!work.empty() && work.front()()) work.pop_front();
    return work.empty();
  }
};

struct ncclComm {
  int group = 0;
  int size = 0;
  int rank = 0;
  int polls_until_ready = 2;
};

namespace {

using Message = std::vector<std::byte>;
using baton::Reduction;
using baton::Scalar;

class Wires {
 public:
  void put(const ncclComm& from, int to, const void* data, std::size_t size) {
    const auto* bytes = static_cast<const std::byte*>(data);
    const std::scoped_lock lock(mutex_);
    queues_[{from.group, from.rank, to}].emplace_back(bytes, bytes + size);
  }

  // One message from each of the ranks from `first` to `last`, or none while one is missing.
  std::vector<Message> take(const ncclComm& to, int first, int last) {
    const std::scoped_lock lock(mutex_);
    const auto queue = [&](int from) -> auto& { return queues_[{to.group, from, to.rank}]; };
    for (int from = first; from <= last; ++from) {
      if (queue(from).empty()) return {};
    }
    std::vector<Message> messages;
    for (int from = first; from <= last; ++from) {
      messages.push_back(std::move(queue(from).front()));
      queue(from).pop_front();
    }
    return messages;
  }

 private:
  std::mutex mutex_;
  std::map<std::array<int, 3>, std::deque<Message>> queues_;
};

Wires& wires() {
  static Wires all;
  return all;
}

void copy_out(void* to, std::span<const std::byte> bytes) {
  std::ranges::copy(bytes, static_cast<std::byte*>(to));
}

ncclResult_t await(ncclComm_t comm, cudaStream_t stream, int first, int last,
                   const std::function<void(std::vector<Message>&)>& use) {
  stream->work.emplace_back([=, own = *comm] {
    std::vector<Message> messages = wires().take(own, first, last);
    if (!messages.empty()) use(messages);
    return !messages.empty();
  });
  comm->polls_until_ready = 2;
  return ncclInProgress;
}

ncclResult_t exchange(const void* data, std::size_t size, ncclComm_t comm, cudaStream_t stream,
                      const std::function<void(std::vector<Message>&)>& use) {
  for (int to = 0; to < comm->size; ++to) wires().put(*comm, to, data, size);
  return await(comm, stream, 0, comm->size - 1, use);
}

std::size_t size_of(ncclDataType_t type) {
  return type == ncclFloat64 || type == ncclInt64 ? 8 : 4;
}

Message& reduced(std::vector<Message>& all, ncclDataType_t type, ncclRedOp_t how) {
  const std::map<ncclDataType_t, Scalar> scalars{{ncclFloat32, Scalar::f32},
                                                 {ncclFloat64, Scalar::f64},
                                                 {ncclInt32, Scalar::i32},
                                                 {ncclInt64, Scalar::i64}};
  const std::map<ncclRedOp_t, Reduction> reductions{{ncclSum, Reduction::sum},
                                                    {ncclProd, Reduction::product},
                                                    {ncclMax, Reduction::max},
                                                    {ncclMin, Reduction::min}};
  for (const Message& term : std::span(all).subspan(1))
    baton::reduce(scalars.at(type), reductions.at(how), all[0], term, all[0]);
  return all[0];
}

cudaError_t succeed(const std::function<void()>& action) {
  action();
  return cudaSuccess;
}

}  // namespace

// NOLINTBEGIN(readability-*): the names are NVIDIA's.
cudaError_t cudaGetDeviceCount(int* count) {
  return succeed([&] { *count = 16; });
}
cudaError_t cudaSetDevice(int /*device*/) { return cudaSuccess; }
const char* cudaGetErrorString(cudaError_t /*error*/) { return "simulated"; }

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  return succeed([&] { properties->uuid.bytes[0] = static_cast<char>(device); });
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
  return succeed([&] { *stream = new CUstream_st; });
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  return succeed([&] { delete stream; });
}
cudaError_t cudaStreamSynchronize(cudaStream_t /*only_copies*/) { return cudaSuccess; }

cudaError_t cudaStreamQuery(cudaStream_t stream) {
  return stream->drain() ? cudaSuccess : cudaErrorNotReady;
}

cudaError_t cudaMalloc(void** memory, size_t size) {
  return succeed([&] { *memory = ::operator new(size); });
}

cudaError_t cudaFree(void* memory) {
  return succeed([&] { ::operator delete(memory); });
}
cudaError_t cudaFreeAsync(void* memory, cudaStream_t /*stream*/) { return cudaFree(memory); }

cudaError_t cudaMallocAsync(void** memory, size_t size, cudaStream_t /*stream*/) {
  return cudaMalloc(memory, size);
}

cudaError_t cudaMemcpy(void* to, const void* from, size_t size, cudaMemcpyKind /*kind*/) {
  return succeed([&] { copy_out(to, {static_cast<const std::byte*>(from), size}); });
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t size, cudaMemcpyKind kind,
                            cudaStream_t /*stream*/) {
  return cudaMemcpy(to, from, size, kind);
}

const char* ncclGetErrorString(ncclResult_t /*result*/) { return "simulated"; }

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  static std::atomic<int> groups = 0;
  const int group = ++groups;
  std::memcpy(id->internal, &group, sizeof group);
  return ncclSuccess;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* comm, int size, ncclUniqueId id, int rank,
                                    ncclConfig_t* config) {
  if (config->blocking != 0) return ncclInvalidArgument;
  *comm = new ncclComm{0, size, rank};
  std::memcpy(&(*comm)->group, id.internal, sizeof(int));
  return ncclInProgress;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* state) {
  *state = comm->polls_until_ready-- > 0 ? ncclInProgress : ncclSuccess;
  return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
  delete comm;
  return ncclSuccess;
}

ncclResult_t ncclAllReduce(const void* from, void* to, size_t count, ncclDataType_t type,
                           ncclRedOp_t how, ncclComm_t comm, cudaStream_t stream) {
  return exchange(from, count * size_of(type), comm, stream,
                  [=](auto& all) { copy_out(to, reduced(all, type, how)); });
}

ncclResult_t ncclReduceScatter(const void* from, void* to, size_t count, ncclDataType_t type,
                               ncclRedOp_t how, ncclComm_t comm, cudaStream_t stream) {
  const std::size_t each = count * size_of(type);
  return exchange(from, each * comm->size, comm, stream, [=, rank = comm->rank](auto& all) {
    copy_out(to, std::span(reduced(all, type, how)).subspan(rank * each, each));
  });
}

ncclResult_t ncclBroadcast(const void* from, void* to, size_t size, ncclDataType_t /*bytes*/,
                           int root, ncclComm_t comm, cudaStream_t stream) {
  return exchange(from, size, comm, stream, [=](auto& all) { copy_out(to, all[root]); });
}

ncclResult_t ncclAllGather(const void* from, void* to, size_t size, ncclDataType_t /*bytes*/,
                           ncclComm_t comm, cudaStream_t stream) {
  return exchange(from, size, comm, stream, [=](auto& all) {
    for (std::size_t rank = 0; rank < all.size(); ++rank)
      copy_out(static_cast<std::byte*>(to) + rank * size, all[rank]);
  });
}

ncclResult_t ncclSend(const void* from, size_t size, ncclDataType_t /*bytes*/, int peer,
                      ncclComm_t comm, cudaStream_t /*stream*/) {
  wires().put(*comm, peer, from, size);
  return ncclSuccess;
}

ncclResult_t ncclRecv(void* to, size_t /*size*/, ncclDataType_t /*bytes*/, int peer,
                      ncclComm_t comm, cudaStream_t stream) {
  return await(comm, stream, peer, peer, [=](auto& one) { copy_out(to, one[0]); });
}
// NOLINTEND(readability-*)
