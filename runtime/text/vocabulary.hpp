#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "planner/metadata.hpp"
#include "runtime/text/string_table.hpp"
#include "runtime/text/token.hpp"

namespace baton {

// How SentencePiece spells a space.
inline constexpr std::string_view space_mark = "\u2581";

// The values of tokenizer.ggml.token_type.
enum class TokenKind : std::uint8_t { normal = 1, unknown, control, user_defined, unused, byte };

// A model's tokens, spelled as its GGUF spells them.
struct Vocabulary {
  // Throws InputError.
  explicit Vocabulary(const Metadata& metadata);

  bool contains(std::int64_t token) const { return token >= 0 && token < std::ssize(kinds); }

  // Stands for no text, and is recognised in text only on request.
  bool is_special(Token token) const {
    return kinds[token] == TokenKind::control || kinds[token] == TokenKind::unknown;
  }

  // A token that plain text may turn into.
  std::optional<Token> find_plain(std::string_view text) const {
    const auto token = texts.find(text);
    return token && is_special(*token) ? std::nullopt : token;
  }

  StringTable texts;
  std::vector<TokenKind> kinds;
  std::optional<Token> unknown;

  // Tokens that end a reply, by their spelling. Many published files name only one of them, or
  // mark them as plain text.
  std::vector<Token> usual_endings;
};

}  // namespace baton
