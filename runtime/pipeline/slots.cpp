#include "runtime/pipeline/slots.hpp"

#include <algorithm>

namespace baton {

Slots::Claim Slots::claim(std::span<const Token> prefix) {
  const auto common = [&](const Slot& slot) {
    const auto length = std::ranges::mismatch(slot.tokens, prefix).in2 - prefix.begin();
    return length >= slot.earliest ? static_cast<int>(length) : 0;
  };
  const auto best = std::ranges::max_element(
      slots_, {}, [&](const Slot& slot) { return std::pair(common(slot), !slot.taken); });
  const auto oldest = std::ranges::min_element(
      slots_, {}, [](const Slot& slot) { return std::pair(slot.taken, slot.released_at); });
  const int reused = common(*best);

  constexpr int most_tokens_discarded = 64;
  // A slot that holds much besides the prefix is another conversation, which may go on.
  const bool continues =
      !best->taken && reused > 0 && std::ssize(best->tokens) - reused <= most_tokens_discarded;
  const auto chosen = continues ? best : oldest;
  BATON_ASSERT(!chosen->taken);
  Claim claim{static_cast<int>(chosen - slots_.begin()), reused};
  if (common(*chosen) < reused) {
    claim.copy = {static_cast<int>(best - slots_.begin()), claim.slot, reused};
    chosen->earliest = best->earliest;
  }
  if (reused == 0) chosen->earliest = 0;
  chosen->tokens.assign(prefix.begin(), prefix.begin() + reused);
  chosen->taken = true;
  return claim;
}

void Slots::hold(int slot, std::span<const Token> tokens) {
  std::vector<Token>& held = slots_[slot].tokens;
  held.insert(held.end(), tokens.begin() + std::ssize(held), tokens.end());
}

void Slots::note_run(int slot, int end) {
  if (reach_) slots_[slot].earliest = std::max(slots_[slot].earliest, end - *reach_);
}

void Slots::keep_first(int slot, int count) {
  slots_[slot].tokens.resize(count);
  if (reach_) slots_[slot].earliest = count;
}

void Slots::release(int slot) {
  slots_[slot].taken = false;
  slots_[slot].released_at = ++releases_;
}

}  // namespace baton
