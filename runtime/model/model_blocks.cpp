#include "runtime/model/model_blocks.hpp"

#include "runtime/model/model_runner.hpp"

namespace baton {

std::unique_ptr<BlockRunner> ModelBlocks::declare(const BlockSpec& spec) {
  std::erase_if(stores_, [](const auto& entry) { return entry.second.expired(); });
  std::weak_ptr<WeightStore>& known = stores_[{spec.share, spec.requantised_to}];
  std::shared_ptr<WeightStore> store = known.lock();
  if (!store) known = store = store_for(source_, spec);
  return std::make_unique<ModelRunner>(store, spec);
}

}  // namespace baton
