#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace baton::jinja {

struct Lexeme {
  enum class Kind { data, open_output, open_block, close, name, string, number, symbol, end };

  Kind kind;
  std::string text;  // a string's is without quotes and escapes
  int line;
};

// Applies trim_blocks and lstrip_blocks, and drops comments. The last lexeme is `end`. Throws
// InputError, leaving in `line` where it happened.
std::vector<Lexeme> lex(std::string_view source, int& line);

}  // namespace baton::jinja
