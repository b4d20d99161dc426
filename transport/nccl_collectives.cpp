// Collectives on CUDA devices. The communicator is non-blocking, so that every wait is ours and can
// end when the group's watch says so.

#include <cuda_runtime_api.h>
#include <fmt/ranges.h>
#include <nccl.h>

#include <cstdlib>
#include <thread>

#include "transport/device_library.hpp"
#include "transport/tcp_collectives.hpp"

namespace baton {
namespace {

constexpr Seconds nap{0.0002};

ncclDataType_t nccl_type(Scalar type) {
  return std::array{ncclFloat32, ncclFloat64, ncclInt32, ncclInt64}.at(static_cast<int>(type));
}

ncclRedOp_t nccl_operation(Reduction how) {
  return std::array{ncclSum, ncclMax, ncclMin, ncclProd}.at(static_cast<int>(how));
}

std::size_t total_bytes(const Regions& regions) {
  std::size_t total = 0;
  for (const auto& region : regions) total += region.size();
  return total;
}

struct CudaDeleter {
  void operator()(cudaStream_t stream) const { cudaStreamDestroy(stream); }
  void operator()(ncclComm_t communicator) const { ncclCommAbort(communicator); }
};

class NcclCollectives final : public DeviceCollectives {
 public:
  NcclCollectives(int device, Collectives& host, GroupWatch& watch)
      : device_(device), rank_(host.rank()), size_(host.size()), watch_(watch) {
    require(cudaSetDevice(device_));
    for (Stream* made : {&copies_, &transfers_}) {
      cudaStream_t stream = nullptr;
      require(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
      made->reset(stream);
    }
    ncclUniqueId id{};
    if (rank_ == 0) require(ncclGetUniqueId(&id));
    host.broadcast(std::as_writable_bytes(std::span(&id, 1)), 0);
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    ncclComm_t communicator = nullptr;
    const ncclResult_t started = ncclCommInitRankConfig(&communicator, size_, id, rank_, &config);
    communicator_.reset(communicator);
    enqueued(started);
    // NCCL connects two ranks when they first exchange a message, and post() must not wait for
    // that.
    if (size_ == 2) greet(1 - rank_);
  }

  // Aborting ends any send that still waits for its receiver.
  ~NcclCollectives() override { cudaSetDevice(device_); }

  int rank() const override { return rank_; }
  int size() const override { return size_; }

  void all_reduce(Numbers numbers, Reduction how) override {
    void* data = numbers.bytes.data();
    finish(ncclAllReduce(data, data, numbers.count, nccl_type(numbers.type), nccl_operation(how),
                         begin(), transfers_.get()));
  }

  void broadcast(std::span<std::byte> bytes, int root) override {
    check_rank(*this, root);
    finish(ncclBroadcast(bytes.data(), bytes.data(), bytes.size(), ncclUint8, root, begin(),
                         transfers_.get()));
  }

  void all_gather(std::span<std::byte> parts) override {
    check_divisible(*this, parts.size());
    const std::size_t each = parts.size() / size_;
    finish(ncclAllGather(parts.data() + rank_ * each, parts.data(), each, ncclUint8, begin(),
                         transfers_.get()));
  }

  void reduce_scatter(Numbers parts, Reduction how) override {
    check_divisible(*this, parts.count);
    std::byte* all = parts.bytes.data();
    finish(ncclReduceScatter(all, all + parts.bytes.size() / size_ * rank_, parts.count / size_,
                             nccl_type(parts.type), nccl_operation(how), begin(),
                             transfers_.get()));
  }

  void send(std::span<const std::byte> bytes, int to) override {
    check_other_rank(*this, to);
    finish(ncclSend(bytes.data(), bytes.size(), ncclUint8, to, begin(), transfers_.get()));
  }

  void receive(std::span<std::byte> bytes, int from) override {
    check_other_rank(*this, from);
    finish(ncclRecv(bytes.data(), bytes.size(), ncclUint8, from, begin(), transfers_.get()));
  }

  void barrier() override {
    begin();
    const Staging word = stage(sizeof(std::int32_t));
    all_reduce(std::span(reinterpret_cast<std::int32_t*>(word.get()), 1), Reduction::max);
  }

  // The copies have a stream of their own, where they do not queue behind earlier sends.
  void post(const Regions& regions, int to) override {
    check_other_rank(*this, to);
    begin();
    const Staging staging = stage(total_bytes(regions));
    std::byte* at = staging.get();
    for (const auto& region : regions) copy(std::exchange(at, at + region.size()), region);
    require(cudaStreamSynchronize(copies_.get()));
    enqueued(
        ncclSend(staging.get(), total_bytes(regions), ncclUint8, to, begin(), transfers_.get()));
  }

  void collect(const Regions& regions, int from) override {
    begin();
    const Staging staging = stage(total_bytes(regions));
    receive({staging.get(), total_bytes(regions)}, from);
    std::byte* at = staging.get();
    for (const auto& region : regions)
      copy(region.data(), {std::exchange(at, at + region.size()), region.size()});
    require(cudaStreamSynchronize(copies_.get()));
  }

 private:
  using Stream = std::unique_ptr<CUstream_st, CudaDeleter>;
  using Staging = std::unique_ptr<std::byte, std::function<void(std::byte*)>>;

  void require(cudaError_t result) {
    if (result != cudaSuccess) fail(fmt::format("CUDA: {}", cudaGetErrorString(result)));
  }

  void require(ncclResult_t result) {
    if (result != ncclSuccess) fail(fmt::format("NCCL: {}", ncclGetErrorString(result)));
  }

  // NCCL may be the first to notice a loss, and does not say whose.
  [[noreturn]] void fail(std::string_view cause) {
    communicator_.reset();
    watch_.fail_for_loss(rank_, cause);
  }

  ncclComm_t begin() {
    watch_.check();
    require(cudaSetDevice(device_));
    return communicator_.get();
  }

  // Device memory that is freed once the transfers ordered so far are done.
  Staging stage(std::size_t bytes) {
    void* memory = nullptr;
    require(cudaMallocAsync(&memory, bytes, copies_.get()));
    Staging staging(static_cast<std::byte*>(memory),
                    [this](std::byte* used) { cudaFreeAsync(used, transfers_.get()); });
    require(cudaStreamSynchronize(copies_.get()));
    return staging;
  }

  void copy(std::byte* to, std::span<const std::byte> from) {
    require(cudaMemcpyAsync(to, from.data(), from.size(), cudaMemcpyDefault, copies_.get()));
  }

  void greet(int other) {
    const Staging byte = stage(1);
    for (const int sender : {0, 1})
      sender == rank_ ? send({byte.get(), 1}, other) : receive({byte.get(), 1}, other);
  }

  void wait_until(const std::function<bool()>& is_done) {
    for (const Instant start = Clock::now();;) {
      ncclResult_t state = ncclSuccess;
      require(ncclCommGetAsyncError(communicator_.get(), &state));
      if (state != ncclInProgress) require(state);
      if (state == ncclSuccess && is_done()) return;
      try {
        watch_.check((rank_ + 1) % size_, start);
      } catch (const LinkError&) {
        communicator_.reset();
        throw;
      }
      if (Clock::now() - start > polling_time) std::this_thread::sleep_for(nap);
    }
  }

  // Waits until the call that gave `result` is on the stream.
  void enqueued(ncclResult_t result) {
    if (result != ncclInProgress) require(result);
    wait_until([] { return true; });
  }

  void finish(ncclResult_t result) {
    enqueued(result);
    wait_until([&] {
      const cudaError_t state = cudaStreamQuery(transfers_.get());
      if (state != cudaErrorNotReady) require(state);
      return state == cudaSuccess;
    });
  }

  int device_;
  int rank_;
  int size_;
  GroupWatch& watch_;
  Stream copies_;
  Stream transfers_;
  std::unique_ptr<ncclComm, CudaDeleter> communicator_;  // null once the group has failed
};

class NcclLibrary final : public DeviceLibrary {
 public:
  std::string identity(int device) const override {
    cudaDeviceProp properties{};
    if (const cudaError_t result = cudaGetDeviceProperties(&properties, device);
        result != cudaSuccess) {
      throw Error("cuda:{}: {}", device, cudaGetErrorString(result));
    }
    return fmt::format("{:02x}", fmt::join(std::as_bytes(std::span(properties.uuid.bytes)), ""));
  }

  std::unique_ptr<DeviceCollectives> join(int device, Collectives& host, GroupWatch& watch,
                                          bool may_cross_machines) const override {
    // NCCL listens for its peers even within a machine. It reads this once, at its first use.
    static std::once_flag first_use;
    std::call_once(first_use, [&] {
      if (!may_cross_machines) ::setenv("NCCL_SOCKET_IFNAME", "lo", 0);
    });
    return std::make_unique<NcclCollectives>(device, host, watch);
  }
};

}  // namespace

std::shared_ptr<const DeviceLibrary> nccl_library() { return std::make_shared<NcclLibrary>(); }

}  // namespace baton
