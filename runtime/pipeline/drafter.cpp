#include "runtime/pipeline/drafter.hpp"

#include <algorithm>
#include <bit>

namespace baton {

std::optional<Guess> NgramDrafter::guess(int /*slot*/, std::span<const Token> tokens) {
  constexpr std::size_t longest_useful = 32;
  std::size_t best_length = 1;  // one token in common tells too little
  std::optional<Token> follower;
  const Token* ending = tokens.data() + tokens.size();
  for (std::size_t next = tokens.size() - 1; next > 0 && best_length < longest_useful; --next) {
    std::size_t length = 0;
    const std::size_t most = std::min(next, longest_useful);
    while (length < most && tokens[next - 1 - length] == *(ending - 1 - length)) ++length;
    if (length <= best_length) continue;
    best_length = length;
    follower = tokens[next];
  }
  if (!follower) return std::nullopt;
  // Matches of 2 or 3 tokens, of 4 to 7, of 8 to 15, and longer.
  return Guess{*follower, std::min<int>(std::bit_width(best_length) - 2, Guess::grades - 1)};
}

}  // namespace baton
