#include "runtime/model/model_blocks.hpp"

#include "runtime/model/model_runner.hpp"
#include "runtime/model/weight_group.hpp"

namespace baton {

ModelBlocks::ModelBlocks(std::shared_ptr<const TensorSource> source)
    : store_(std::make_shared<WeightStore>(std::move(source))) {}

std::unique_ptr<BlockRunner> ModelBlocks::declare(const BlockSpec& spec) {
  return std::make_unique<ModelRunner>(store_, spec);
}

}  // namespace baton
