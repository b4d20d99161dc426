#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "planner/layer_range.hpp"
#include "planner/workload.hpp"
#include "runtime/text/token.hpp"

namespace baton {

// Consecutive tokens of one sequence. A run replaces whatever the slot held from `position` on, so
// rolling a sequence back, or starting a new one in its slot, takes no other message.
struct Run {
  std::int32_t slot = 0;      // which of the workload's streams
  std::int32_t position = 0;  // of the first token
  std::int32_t count = 0;
  std::int32_t outputs = 0;  // how many of the last tokens need logits
};

// One micro-batch. The tokens reach every stage, as some models look them up mid-stack.
struct Batch {
  std::vector<Run> runs;      // each in a slot of its own
  std::vector<Token> tokens;  // the runs' tokens, one run after another

  int outputs() const {
    int total = 0;
    for (const Run& run : runs) total += run.outputs;
    return total;
  }
};

// Makes one slot's cache start with the same `count` positions as another's.
struct PrefixCopy {
  std::int32_t from = 0;
  std::int32_t to = 0;
  std::int32_t count = 0;
};

// The part of a model that one stage runs.
struct BlockSpec {
  LayerRange layers;
  StageRole role = StageRole::single;
  Workload workload;                       // no batch will exceed it
  std::vector<std::string> layer_devices;  // one for each layer; none means all on the CPU
  std::string head_device = "cpu";
  int threads = 1;
  std::string requantised_to;  // a rung of precision_ladder; empty to keep the stored types
};

// The seam between the pipeline and a model. Implement it to pipeline blocks of your own. It is
// called from one thread, and what it throws reaches the coordinator with the node's name.
class BlockRunner {
 public:
  virtual ~BlockRunner() = default;

  // `hidden` has one row for each token, and is empty for a stage that embeds. The result has one
  // row of hidden state for each token or, from a stage that samples, one row of logits for each
  // output. It stays valid until the next call.
  virtual std::span<const float> forward(const Batch& batch, std::span<const float> hidden) = 0;

  // Called only if the scheduler was told to reuse prefixes.
  virtual void copy_prefix(const PrefixCopy& /*copy*/) {
    throw Error("this block cannot copy a prefix");
  }
};

// Throws Error unless the runs account for the tokens and stay within the workload.
inline void check_batch(const Batch& batch, const Workload& workload) {
  std::vector<bool> taken(workload.streams);
  std::int64_t tokens = 0;
  for (const Run& run : batch.runs) {
    if (run.slot < 0 || run.slot >= workload.streams || taken[run.slot] || run.count < 1 ||
        run.position < 0 || run.position > workload.context - run.count || run.outputs < 0 ||
        run.outputs > run.count) {
      throw Error("{} tokens at position {} of stream {} do not fit {} streams of context {}",
                  run.count, run.position, run.slot, workload.streams, workload.context);
    }
    taken[run.slot] = true;
    tokens += run.count;
  }
  if (tokens == 0 || tokens != std::ssize(batch.tokens) || tokens > workload.micro_batch ||
      batch.outputs() > workload.logit_rows) {
    throw Error("a batch of {} tokens does not match its runs, or exceeds {} tokens or {} outputs",
                batch.tokens.size(), workload.micro_batch, workload.logit_rows);
  }
}

}  // namespace baton
