#pragma once

#include <atomic>

#include "runtime/weights/weight_cache.hpp"
#include "transport/network.hpp"

namespace baton {

// How a worker gets weights. It must outlive the loads that use it.
struct WeightSupply {
  Network& network;
  std::function<Connection(const std::stop_token&)> call_coordinator;  // throws Error
  std::function<void(std::string_view)> log;
  std::atomic<Bytes> received_bytes = 0;
  std::atomic<double> receiving_seconds = 0;
};

// A source over the model's entry in the cache. Whatever tensors are required of it, it first gets
// the pieces that it lacks, from the coordinator and other workers at once. The coordinator then
// checks the hash of every piece that it did not just send, and replaces those that are wrong.
std::shared_ptr<const TensorSource> cached_source(const std::filesystem::path& cache_dir,
                                                  const ModelIndex& model, WeightSupply& supply);

}  // namespace baton
