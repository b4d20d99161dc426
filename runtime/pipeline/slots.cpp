#include "runtime/pipeline/slots.hpp"

#include <algorithm>

namespace baton {
namespace {

// Templates write a past turn's opening a few tokens otherwise than they prompted for it.
constexpr int turn_opening = 8;

int common_length(std::span<const Token> a, std::span<const Token> b) {
  return static_cast<int>(std::ranges::mismatch(a, b).in1 - a.begin());
}

}  // namespace

Slots::Claim Slots::claim(std::span<const Token> prefix) {
  const auto common = [&](const Slot& slot) {
    const int length = common_length(slot.tokens, prefix);
    return length >= slot.earliest ? length : 0;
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
  const bool keeps_a_reply = reused > best->prompt + turn_opening;
  chosen->prompt = static_cast<int>(prefix.size());
  chosen->may_set_aside = reach_ && chosen->prompt > *reach_ && !keeps_a_reply;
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

std::optional<PrefixCopy> Slots::set_prompt_aside(int slot) {
  Slot& own = slots_[slot];
  // Until then the reply may end within reach. Later, the copy could not go back into the prompt.
  if (!own.may_set_aside || std::ssize(own.tokens) < own.prompt ||
      own.earliest < own.prompt - reach_.value_or(0) / 2) {
    return std::nullopt;
  }
  own.may_set_aside = false;
  const auto prompt = std::span(own.tokens).first(own.prompt);
  const auto merit = [&](const Slot& other) {  // an earlier turn's slot, or else an unused one
    const bool is_spare =
        !other.taken && common_length(other.tokens, prompt) >= other.prompt - turn_opening;
    return is_spare ? other.prompt : -1;
  };
  const auto spare = std::ranges::max_element(slots_, {}, merit);
  if (merit(*spare) < 0 || own.earliest > own.prompt) return std::nullopt;
  *spare = {.tokens = {prompt.begin(), prompt.end()},
            .earliest = own.earliest,
            .prompt = own.prompt,
            .released_at = ++releases_};
  return PrefixCopy{slot, static_cast<int>(spare - slots_.begin()), own.prompt};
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
