#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "runtime/import/json.hpp"

// Reads the steps around the model in a tokenizer.json. These throw InputError naming a step that
// a GGUF cannot express.

namespace baton {

// The value of tokenizer.ggml.pre that cuts text as this byte-level tokenizer does.
std::string_view recognise_split_rules(const Json& tokenizer);

// Whether this SentencePiece-style tokenizer starts a text with a space.
bool adds_space_prefix(const Json& tokenizer);

struct TextFrame {
  std::optional<std::int64_t> before;
  std::optional<std::int64_t> after;
};

// The tokens that the post-processor puts around a text. Empty if it has no template.
std::optional<TextFrame> text_frame(const Json& tokenizer);

}  // namespace baton
