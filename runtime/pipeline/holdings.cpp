#include "runtime/pipeline/holdings.hpp"

#include <algorithm>

namespace baton {

void Holdings::take(std::size_t node, const Holding& holding) {
  for (Answer& answer : answers_) {
    if (answer.node == node && answer.asked_by == holding.route)
      answer.by_slot[holding.slot] = holding;
  }
}

int Holdings::held(int slot, std::span<const Token> tokens) const {
  std::vector<const std::vector<int>*> checkpoints;
  for (const auto& [node, asked_by, of_stage] : answers_) {
    const auto found = of_stage.find(slot);
    if (found == of_stage.end()) return 0;
    const Holding& holding = found->second;
    tokens = {tokens.begin(), std::ranges::mismatch(tokens, holding.tokens).in1};
    if (holding.checkpoints) checkpoints.push_back(&*holding.checkpoints);
  }
  const auto length = static_cast<int>(tokens.size());
  if (checkpoints.empty()) return length;
  int best = 0;
  for (const int position : *checkpoints.front()) {
    const auto has = [&](const auto* list) { return std::ranges::contains(*list, position); };
    if (position <= length && std::ranges::all_of(checkpoints, has))
      best = std::max(best, position);
  }
  return best;
}

}  // namespace baton
