#pragma once

#include <string_view>
#include <vector>

#include "runtime/text/vocabulary.hpp"

namespace baton {

// Finds the tokens that are matched as written, before any merging. Borrows the vocabulary.
class AddedTokens {
 public:
  struct Entry {
    std::string_view text;
    Token token;
  };

  // User-defined tokens always count, and special ones if `with_special`.
  AddedTokens(const Vocabulary& vocabulary, bool with_special);

  // The longest that `text` starts with, or null.
  const Entry* at_start_of(std::string_view text) const;

 private:
  std::vector<Entry> sorted_;
};

}  // namespace baton
