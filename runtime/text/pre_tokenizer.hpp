#pragma once

#include <functional>
#include <memory>
#include <string_view>
#include <vector>

#include "runtime/text/split_rules.hpp"

namespace baton {

// Cuts text into the words that BPE merges within.
class PreTokenizer {
 public:
  using Emit = std::function<void(std::string_view word)>;

  explicit PreTokenizer(const SplitRules& rules);

  // The words cover the text, in order. A byte that is not part of a UTF-8 character is a word.
  void split(std::string_view text, const Emit& emit) const;

 private:
  class Pattern;
  class Search;

  std::vector<std::shared_ptr<const Pattern>> patterns_;
};

}  // namespace baton
