#pragma once

#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>
#include <stop_token>
#include <thread>

#include "base/blocking_queue.hpp"
#include "base/uncached_file.hpp"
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
  ~ExpertCache();

  // Each tensor stacks one matrix of every expert. Those that `kernels` take are packed for them.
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
    int reads_left = 0;
    std::string failure;
  };
  struct Layer {
    std::vector<const TensorInfo*> tensors;
    std::vector<Bytes> starts;  // of each in a slot, and then the slot's size
    std::vector<Expert> experts;
    std::vector<const MatrixKernels*> kernels;
  };
  struct Read {
    const Layer* layer;
    Expert* expert;
    std::size_t tensor;
  };

  static Matrix matrix_of(const Layer& layer, const Expert& expert, std::size_t tensor);
  void count_uses(Expert& expert, int tokens);
  Slot* free_a_slot(Shelf& shelf);
  void start_reads();
  void read(const Read& job);
  void finish(Expert& expert);

  const TensorSource& source_;
  std::vector<UncachedFile> files_;
  std::map<int, Layer> layers_;
  std::map<Bytes, Shelf> shelves_;  // by the size of a slot

  mutable std::mutex mutex_;
  std::condition_variable became_ready_;
  Layer* asked_ = nullptr;
  std::deque<Expert*> missing_;
  std::deque<Expert*> ready_;
  std::size_t untaken_ = 0;
  std::size_t passing_ = 0;  // missed, and now being read or computed
  double uses_until_fading_ = 0;
  PagingCounts counts_;

  BlockingQueue<std::optional<Read>> reads_;
  std::vector<std::jthread> readers_;
};

}  // namespace baton
