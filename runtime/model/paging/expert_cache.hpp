#pragma once

#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <stop_token>

#include "base/read_queue.hpp"
#include "runtime/kernels/kernel_set.hpp"
#include "runtime/model/tensor_source.hpp"
#include "runtime/pipeline/block_runner.hpp"

namespace baton {

// A stage's routed experts: the most used in a fixed amount of RAM, and the rest read on demand.
// One layer's experts are asked for at a time, and any threads may take them.
class ExpertCache {
 public:
  struct Demand {
    int expert = 0;
    int tokens = 0;
  };

  struct Matrix {
    std::byte* data;
    const MatrixKernels* packed_for;  // or null
  };

  // Stays in place until it is given back.
  struct Loan {
    int expert = 0;
    std::vector<Matrix> matrices;
  };

  explicit ExpertCache(const TensorSource& source) : source_(source) {}

  // Each tensor stacks one matrix of every expert. Those that `kernels` take are packed for them
  // when they are first found in RAM.
  void add_layer(int layer, std::vector<const TensorInfo*> tensors, const KernelSet* kernels);

  // Takes the memory, and fills it with an even share of each layer. Throws Error if a read fails,
  // memory is short or `stop` is requested.
  void load(Bytes budget, const std::stop_token& stop, const Progress& progress);

  // Starts to read all that are missing, as room allows. Every earlier loan must be back.
  void request(int layer, std::span<const Demand> demands);

  // One of those requested, the ones that were in RAM first. Nothing once all have been taken.
  // Throws Error if its read has failed.
  std::optional<Loan> take();
  void give_back(const Loan& loan);

  PagingCounts counts() const;

 private:
  struct Expert;
  struct Slot {
    std::byte* memory = nullptr;
    Expert* owner = nullptr;
  };
  struct Shelf {  // for the layers whose experts have one size
    Bytes wanted_bytes = 0;
    std::vector<Slot> slots;
    std::size_t filled = 0;
    AlignedMemory memory;
  };
  struct Expert {
    int number = 0;
    float uses = 0;
    Slot* slot = nullptr;
    bool is_wanted = false;  // by the present request, so it may not be evicted
    bool was_missing = false;
    bool is_packed = false;
    int reads_left = 0;
    std::vector<ReadQueue::Read> reads;  // from a miss until it is taken
  };
  struct Layer {
    std::vector<const TensorInfo*> tensors;
    std::vector<Bytes> starts;  // of each in a slot, and then the slot's size
    std::vector<Expert> experts;
    std::vector<const MatrixKernels*> kernels;
  };

  Loan loan_of(const Expert& expert) const;
  void pack(Expert& expert);
  void count_uses(Expert& expert, int tokens);
  Slot* free_a_slot(Shelf& shelf);
  void start_reads();
  void note_ended(const std::vector<ReadQueue::Read*>& reads);
  void await_ready(std::unique_lock<std::mutex>& lock);
  void finish(Expert& expert);

  const TensorSource& source_;
  std::shared_ptr<void> lifetime_ = std::make_shared<bool>();
  std::vector<UncachedFile> files_;
  std::map<int, Layer> layers_;
  std::map<Bytes, Shelf> shelves_;  // by the size of a slot

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  Layer* asked_ = nullptr;
  std::deque<Expert*> missing_;
  std::deque<Expert*> ready_;
  std::size_t untaken_ = 0;
  std::size_t passing_ = 0;  // missed, and now being read or computed
  double uses_until_fading_ = 0;
  PagingCounts counts_;
  std::size_t reads_under_way_ = 0;
  bool is_queue_watched_ = false;   // by one of the threads in take()
  std::optional<ReadQueue> queue_;  // goes first, as its reads write to the shelves
};

}  // namespace baton
