#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "runtime/pipeline/block_runner.hpp"

namespace baton {

// Which of the stages' cache slots are taken, and which tokens each is known to hold on every
// stage.
class Slots {
 public:
  explicit Slots(int count) : slots_(count) {}

  // The caches go back at most `reach` positions from the furthest that they have reached.
  void limit_rollback(int reach) { reach_ = reach; }

  struct Claim {
    int slot = 0;
    int reused = 0;                  // tokens of the prompt that it holds
    std::optional<PrefixCopy> copy;  // that must come before anything else is done to either slot
  };

  bool has_free() const { return !std::ranges::all_of(slots_, &Slot::taken); }

  // Takes a free slot, of which there must be one, with as much of `prefix` as any slot holds.
  Claim claim(std::span<const Token> prefix);

  // The slot now holds all of `tokens`, which start with what it held.
  void hold(int slot, std::span<const Token> tokens);

  std::span<const Token> tokens(int slot) const { return slots_[slot].tokens; }

  // A run that ends at `end` has been sent.
  void note_run(int slot, int end);

  // For a reply that is about to put its prompt out of reach: copies the prompt to a free slot, for
  // a next turn that leaves out the reply's reasoning. It displaces no other conversation.
  std::optional<PrefixCopy> set_prompt_aside(int slot);

  // After a change of pipeline, which may not go back from there.
  void keep_first(int slot, int count);

  // What it holds stays, for a later prompt.
  void release(int slot);

 private:
  struct Slot {
    std::vector<Token> tokens;
    int earliest = 0;  // position, besides 0, at which a run may start
    int prompt = 0;    // how many of the tokens were claimed for
    bool may_set_aside = false;
    bool taken = false;
    std::uint64_t released_at = 0;
  };

  std::vector<Slot> slots_;
  std::optional<int> reach_;
  std::uint64_t releases_ = 0;
};

}  // namespace baton
