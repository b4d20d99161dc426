#pragma once

#include <span>
#include <string_view>
#include <vector>

namespace baton {

// How one family of byte-level BPE vocabularies cuts text into words before merging.
struct SplitRules {
  std::vector<std::string_view> names;  // values of tokenizer.ggml.pre; import writes the first

  // Each pattern cuts the pieces left by the one before, at both ends of every match. They are
  // spelled as in tokenizer.json, which is how import recognises them.
  std::vector<std::string_view> patterns;

  bool whole_words = false;  // a word that is in the vocabulary skips merging
  bool adds_bos = false;     // in a file that does not say
};

inline constexpr std::string_view gpt2_pattern =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

std::span<const SplitRules> all_split_rules();

// Throws InputError.
const SplitRules& split_rules_named(std::string_view name);

}  // namespace baton
