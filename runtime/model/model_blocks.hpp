#pragma once

#include <map>
#include <memory>

#include "runtime/model/tensor_source.hpp"
#include "runtime/pipeline/block_runner.hpp"

namespace baton {

struct WeightStore;

// Makes blocks of one model that share the weights they have in common, so that a worker whose
// layers change reads only those it lacks. Weights are freed with the last block that holds them.
//
// declare() and the blocks' load() are for one thread at a time. Meanwhile other threads may run
// or destroy the other blocks. A block keeps the source alive, and may outlive this.
class ModelBlocks {
 public:
  explicit ModelBlocks(std::shared_ptr<const TensorSource> source) : source_(std::move(source)) {}

  // Checks the block and takes a share in the loaded weights that suit it, but no other large
  // memory: its load() does the rest. Throws InputError for a block that cannot be run.
  std::unique_ptr<BlockRunner> declare(const BlockSpec& spec);

 private:
  std::shared_ptr<const TensorSource> source_;
  std::map<std::pair<Share, std::string>, std::weak_ptr<WeightStore>> stores_;  // and by rung
};

}  // namespace baton
