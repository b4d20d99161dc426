#pragma once

#include <memory>
#include <stop_token>

#include "runtime/model/tensor_source.hpp"
#include "runtime/pipeline/block_runner.hpp"

namespace baton {

// Runs a range of a GGUF model's layers on ggml devices, and holds only their weights and cache.
class ModelRunner final : public BlockRunner {
 public:
  // Loads the weights, and takes the memory for the cache and the largest step. `source` must
  // outlive the runner. Throws InputError for a model it cannot run, and Error if memory is short
  // or `stop` is requested. A later stop cuts a step short, with an Error.
  ModelRunner(const TensorSource& source, const BlockSpec& spec, const std::stop_token& stop = {});
  ~ModelRunner() override;

  std::span<const float> forward(const Batch& batch, std::span<const float> hidden) override;
  void copy_prefix(const PrefixCopy& copy) override;

  Bytes weight_bytes() const;
  Bytes cache_bytes() const;

 private:
  friend std::int64_t check_model(const TensorSource& source, const Workload& workload);
  class Stage;

  std::unique_ptr<Stage> stage_;
};

// Throws InputError for an id outside the vocabulary.
void check_tokens(std::span<const Token> tokens, std::int64_t vocabulary);

// Checks that every setting and tensor of the model is one that baton runs, without reading a
// weight, and gives the size of its vocabulary. Throws InputError naming the first that is not.
std::int64_t check_model(const TensorSource& source, const Workload& workload);

}  // namespace baton
