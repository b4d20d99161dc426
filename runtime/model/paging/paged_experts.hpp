#pragma once

#include <list>

#include "runtime/model/layers/expert_network.hpp"
#include "runtime/model/paging/expert_cache.hpp"

namespace baton {

// Computes routed experts from an ExpertCache, as one CPU operation of a graph. Its threads each
// take whichever expert is ready, so those in RAM are computed while the others are read, and none
// is read twice in a step.
class PagedExperts {
 public:
  explicit PagedExperts(const TensorSource& source) : cache_(source) {}

  // As ExpertNetwork::apply(). The first call for a layer declares it.
  Tensor apply(ggml_context* context, int layer, const ExpertNetwork& network, Tensor x,
               Tensor places);

  // `budget` includes the experts' biases and scales, which are resident.
  void load(Bytes budget, int threads, const std::stop_token& stop, const Progress& progress);

  // An operation cannot throw, so this does, after the graph.
  void throw_any_failure();

  PagingCounts counts() const { return cache_.counts(); }

 private:
  struct Layer {
    PagedExperts* pager;
    int number;
    ExpertNetwork network;
  };
  struct Use {
    std::int64_t choice;
    std::int64_t token;
  };
  struct Workshop {  // one thread's
    Backend backend;
    AlignedMemory memory;
    Bytes size = 0;
  };

  static void operate(Tensor result, int thread, int threads, void* layer);
  void enter(const Layer& layer, const ggml_tensor& result, int threads);
  void compute(const Layer& layer, const ExpertCache::Loan& loan, Tensor result, Workshop& shop);

  ExpertCache cache_;
  std::map<int, Layer> layers_;
  std::deque<Workshop> workshops_;

  std::mutex mutex_;
  int threads_to_come_ = 0;
  std::vector<std::vector<Use>> uses_;  // by expert, in the running operation
  std::string failure_;
};

}  // namespace baton
