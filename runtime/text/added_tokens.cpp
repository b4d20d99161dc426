#include "runtime/text/added_tokens.hpp"

#include <algorithm>
#include <span>
#include <tuple>

namespace baton {

AddedTokens::AddedTokens(const Vocabulary& vocabulary, bool with_special) {
  for (Token token = 0; vocabulary.contains(token); ++token) {
    const bool counts = vocabulary.kinds[token] == TokenKind::user_defined ||
                        (with_special && vocabulary.is_special(token));
    if (counts && !vocabulary.texts[token].empty()) {
      sorted_.push_back({vocabulary.texts[token], token});
    }
  }
  std::ranges::sort(sorted_, {}, [](const Entry& e) { return std::tie(e.text, e.token); });
}

const AddedTokens::Entry* AddedTokens::at_start_of(std::string_view text) const {
  const Entry* longest = nullptr;
  std::span<const Entry> possible = sorted_;  // those that agree with the text so far
  for (std::size_t i = 0; i < text.size() && !possible.empty(); ++i) {
    const auto byte_at_i = [i](const Entry& entry) {
      return i < entry.text.size() ? static_cast<unsigned char>(entry.text[i]) : -1;
    };
    possible =
        std::ranges::equal_range(possible, int{static_cast<unsigned char>(text[i])}, {}, byte_at_i);
    if (!possible.empty() && possible.front().text.size() == i + 1) longest = &possible.front();
  }
  return longest;
}

}  // namespace baton
