#pragma once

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

  struct Claim {
    int slot = 0;
    int reused = 0;                  // tokens of the prompt that it holds
    std::optional<PrefixCopy> copy;  // that must come before anything else is done to either slot
  };

  // Takes a free slot, of which there must be one, with as much of `prefix` as any slot holds.
  Claim claim(std::span<const Token> prefix);

  // The slot now holds all of `tokens`, which start with what it held.
  void hold(int slot, std::span<const Token> tokens);

  std::span<const Token> tokens(int slot) const { return slots_[slot].tokens; }
  void keep_first(int slot, int count) { slots_[slot].tokens.resize(count); }

  // What it holds stays, for a later prompt.
  void release(int slot);

 private:
  struct Slot {
    std::vector<Token> tokens;
    bool taken = false;
    std::uint64_t released_at = 0;
  };

  std::vector<Slot> slots_;
  std::uint64_t releases_ = 0;
};

}  // namespace baton
