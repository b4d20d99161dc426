#pragma once

#include <memory>
#include <stop_token>

#include "runtime/model/tensor_source.hpp"
#include "runtime/pipeline/block_runner.hpp"

namespace baton {

struct WeightStore;

// Runs a range of a GGUF model's layers on ggml devices, and holds only their weights and cache.
class ModelRunner final : public BlockRunner {
 public:
  // Loads at once, and shares nothing. `source` must outlive the runner. Throws InputError for a
  // model it cannot run, and Error as load() does.
  ModelRunner(const TensorSource& source, const BlockSpec& spec);

  // Only declares: see ModelBlocks.
  ModelRunner(const std::shared_ptr<WeightStore>& store, const BlockSpec& spec);

  ~ModelRunner() override;

  // Reads the weights that it lacks, and takes the memory for the cache and the largest step.
  // Throws Error if memory is short or `stop` is requested. Does nothing once it has succeeded;
  // until then, whatever needs that memory throws Error.
  void load(const std::stop_token& stop, const Progress& progress) override;

  std::span<const float> forward(const Batch& batch, std::span<const float> hidden) override;
  void copy_prefix(const PrefixCopy& copy) override;
  std::optional<Bytes> cache_bytes_per_token() const override;
  std::vector<std::byte> save_cache(const CacheSpan& span) override;
  void restore_cache(const CacheSpan& span, std::span<const std::byte> bytes) override;
  std::int64_t cache_units(int layer) const override;
  Regions cache_in_place(const CacheSpan& span) override;
  Regions room_for_cache(const CacheSpan& span, Bytes size) override;
  void set_partners(const Partners& partners) override;
  std::optional<std::vector<int>> checkpoints(int slot) const override;

  PagingCounts paging() const override;

  Bytes weight_bytes() const;
  Bytes cache_bytes() const;

 private:
  friend std::int64_t check_model(const TensorSource& source, const Workload& workload);
  friend Bytes step_bytes(const TensorSource& source, const BlockSpec& spec, const Batch& batch);
  class Stage;

  Stage& loaded_stage();

  std::unique_ptr<Stage> stage_;
  bool loaded_ = false;
};

// For blocks with this one's share and rung. Throws InputError for a rung that is none.
std::shared_ptr<WeightStore> store_for(std::shared_ptr<const TensorSource> source,
                                       const BlockSpec& spec);

// Throws InputError for an id outside the vocabulary.
void check_tokens(std::span<const Token> tokens, std::int64_t vocabulary);

// Checks that every setting and tensor of the model is one that baton runs, without reading a
// weight, and gives the size of its vocabulary. Throws InputError naming the first that is not.
std::int64_t check_model(const TensorSource& source, const Workload& workload);

// The memory that the tensors of this step would take on one device. It reads no weight.
Bytes step_bytes(const TensorSource& source, const BlockSpec& spec, const Batch& batch);

}  // namespace baton
