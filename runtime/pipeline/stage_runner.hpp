#pragma once

#include <functional>
#include <memory>

#include "runtime/pipeline/cache_ledger.hpp"
#include "runtime/pipeline/messages.hpp"

namespace baton {

// A loaded block and the record of its cache, apart from any network.
class StageRunner {
 public:
  StageRunner(std::unique_ptr<BlockRunner> block, const Load& load);

  const BlockSpec& spec() const { return spec_; }
  PagingCounts paging() const { return block_->paging(); }
  const CacheLedger& ledger() const { return ledger_; }

  using Emit = std::function<void(const Message&)>;

  // Runs the block, then passes the hidden state on or samples. `emit` gets what goes to the next
  // rank or, from the last stage, to the coordinator. In a group only the leader emits, and a
  // LinkError leaves the runner as if the step had been skipped.
  void run(Step step, const Emit& emit, const Partners& partners = {});

  // About a megabyte of the slot's cache from `at` on. Nothing if it ends there, or cannot move.
  // Where layers give more than their tokens' share, as with a recurrent state, it has fewer
  // layers. With `in_place` it is larger, and has regions for bytes where it can.
  std::optional<CachePiece> save(int slot, LayerRange layers, const CacheCursor& at,
                                 bool in_place = false);

  // Throws Error if the piece does not continue what is held. `collect` fills regions with the
  // bytes that were posted.
  using Collect = std::function<void(const Regions&)>;
  void restore(const CachePiece& piece, Ticket link, const Collect& collect);

  Holding holding(int slot) const;

  std::unique_ptr<BlockRunner> take_block() && { return std::move(block_); }

 private:
  void copy_prefixes(const Step& step);
  void note_runs(const Batch& batch, bool have_run);
  std::span<const float> forward(const Step& step, const Partners& partners);
  LayerCache save_layer(const CacheSpan& span, bool in_place);
  StepResult choose(const Step& step, std::span<const float> values, const Emit& emit) const;

  std::unique_ptr<BlockRunner> block_;
  BlockSpec spec_;
  HopPrecision precision_;
  CacheLedger ledger_;
};

}  // namespace baton
