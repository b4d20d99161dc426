#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <vector>

#include "base/error.hpp"
#include "base/progress.hpp"
#include "planner/layer_range.hpp"
#include "planner/share.hpp"
#include "planner/workload.hpp"
#include "runtime/text/token.hpp"
#include "transport/collectives.hpp"

namespace baton {

// A block's device has gone, through no fault of the call that found it out.
class DeviceLost : public Error {
 public:
  using Error::Error;
};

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

// Some positions of one slot in one layer's cache.
struct CacheSpan {
  int slot = 0;
  int layer = 0;  // of the model
  int begin = 0;
  int end = 0;
  // To restore only some of the block's cache_units(), counted from its first.
  std::optional<UnitRange> units;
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

  LayerRange experts_on_gpu;     // with their layers; all other routed experts are the CPU's
  Bytes expert_cache_bytes = 0;  // if set, the CPU's are paged through this much RAM

  Share share;  // of a group that has these layers together

  bool operator==(const BlockSpec&) const = default;
};

// Of routed experts, since the load. One that several tokens of a step use counts once.
struct PagingCounts {
  std::uint64_t hits = 0;
  std::uint64_t misses = 0;
  Bytes bytes_read = 0;
};

// The seam between the pipeline and a model. Implement it to pipeline blocks of your own. It is
// called from one thread at a time, and what it throws reaches the coordinator with the node's
// name.
class BlockRunner {
 public:
  virtual ~BlockRunner() = default;

  // Called once, first. A block takes its memory here and not in its constructor, as the block that
  // it replaces is freed between the two. Throws Error if `stop` is requested.
  virtual void load(const std::stop_token& /*stop*/, const Progress& /*progress*/) {}

  // `hidden` has one row for each token, and is empty for a stage that embeds. The result has one
  // row of hidden state for each token or, from a stage that samples, one row of logits for each
  // output. It stays valid until the next call.
  virtual std::span<const float> forward(const Batch& batch, std::span<const float> hidden) = 0;

  // Called only if the scheduler was told to reuse prefixes.
  virtual void copy_prefix(const PrefixCopy& /*copy*/) {
    throw Error("this block cannot copy a prefix");
  }

  // What a token adds to the cache, in all layers. By default nothing is given: the cache cannot be
  // moved, and is computed again on the node that takes over.
  virtual std::optional<Bytes> cache_bytes_per_token() const { return std::nullopt; }

  // The bytes are for restore_cache() of any block that has the layer, with the same span. A
  // recurrent layer gives the checkpoints that it has in (begin, end].
  virtual std::vector<std::byte> save_cache(const CacheSpan& /*span*/) { return {}; }

  // A recurrent layer first forgets its checkpoints after `begin`. The bytes are a peer's: throws
  // Error, and changes nothing, if they do not suit the span.
  virtual void restore_cache(const CacheSpan& /*span*/, std::span<const std::byte> /*bytes*/) {}

  // How many equal units, such as heads, the layer's whole cache divides into. A block holds
  // Share::of() them, and their bytes follow one another.
  virtual std::int64_t cache_units(int /*layer*/) const { return 1; }

  // For a copy between GPUs, in place of the two above: where the bytes are, and where the caller
  // is about to put that many. Empty if the layer's cache has to pass through the host.
  virtual Regions cache_in_place(const CacheSpan& /*span*/) { return {}; }
  virtual Regions room_for_cache(const CacheSpan& /*span*/, Bytes /*size*/) { return {}; }

  // Comes before each forward() of a block with a share. All members get the same batch and hidden
  // states, and only the leader's result is used. A LinkError costs the step, and not the block.
  virtual void set_partners(const Partners& /*partners*/) {
    throw Error("this block cannot be shared between nodes");
  }

  virtual PagingCounts paging() const { return {}; }

  // For a block with windows or recurrent state: the positions, besides 0, at which a run in this
  // slot may start. By default any may.
  virtual std::optional<std::vector<int>> checkpoints(int /*slot*/) const { return std::nullopt; }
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
