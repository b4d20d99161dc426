#pragma once

#include <map>

#include "runtime/model/hyperparameters.hpp"
#include "runtime/model/recurrent_state.hpp"
#include "runtime/pipeline/block_runner.hpp"

namespace baton {

// The states of a stage's gated delta layers, one for each stream. Its functions keep the contracts
// of their namesakes in KvCache and BlockRunner.
class RecurrentCache {
 public:
  RecurrentCache(const Hyperparameters& model, const Workload& workload)
      : model_(model), workload_(workload) {}

  // The layer's states by slot, declared on its first use. Replays use the latest `rule`'s taps.
  // Throws InputError if the rule is not what the planner priced, or its state is too large to
  // move.
  std::span<const RecurrentState> layer(int number, const DeltaRule& rule, const Backend& backend);

  void allocate();
  bool holds(int layer) const { return layers_.contains(layer); }

  // Must come just before the batch's graph is computed.
  void begin_step(const Batch& batch);

  std::vector<std::byte> save(const CacheSpan& span);
  void restore(const CacheSpan& span, std::span<const std::byte> bytes);
  void copy_prefix(const PrefixCopy& copy);
  std::optional<std::vector<int>> checkpoints(int slot) const;

  Bytes bytes() const;
  Bytes bytes_per_token() const;

 private:
  struct Layer {
    Recurrence recurrence;
    ggml_context_ptr context;
    ggml_backend_buffer_ptr buffer;
    std::vector<RecurrentState> slots;
  };

  RecurrentState& holder_of(const CacheSpan& span);

  const Hyperparameters& model_;
  Workload workload_;
  std::map<const Backend*, ggml_gallocr_ptr> scratch_;
  std::map<int, Layer> layers_;
};

}  // namespace baton
