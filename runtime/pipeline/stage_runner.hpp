#pragma once

#include <functional>
#include <memory>

#include "runtime/pipeline/messages.hpp"

namespace baton {

// What a stage does with a step, apart from any network: run its block, then pass the hidden state
// on or sample.
class StageRunner {
 public:
  StageRunner(std::unique_ptr<BlockRunner> block, const Load& load)
      : block_(std::move(block)),
        role_(load.block.role),
        workload_(load.block.workload),
        precision_(load.precision) {}

  // `emit` gets what goes to the next rank or, from the last stage, to the coordinator.
  void run(Step step, const std::function<void(const Message&)>& emit);

 private:
  std::unique_ptr<BlockRunner> block_;
  StageRole role_;
  Workload workload_;
  HopPrecision precision_;
};

}  // namespace baton
