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
        precision_(load.precision),
        histories_(workload_.streams) {}

  using Emit = std::function<void(const Message&)>;

  // `emit` gets what goes to the next rank or, from the last stage, to the coordinator. Gives the
  // time spent computing.
  Seconds run(Step step, const Emit& emit);

 private:
  void copy_prefixes(const Step& step);
  void remember(const Batch& batch);
  StepResult choose(const Step& step, std::span<const float> values, const Emit& emit) const;

  std::unique_ptr<BlockRunner> block_;
  StageRole role_;
  Workload workload_;
  HopPrecision precision_;
  std::vector<std::vector<Token>> histories_;  // what each slot holds
};

}  // namespace baton
