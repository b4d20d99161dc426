#pragma once

#include "runtime/text/jinja/lexeme_reader.hpp"

namespace baton::jinja {

class ExpressionParser : public LexemeReader {
 public:
  using LexemeReader::LexemeReader;

  Node expression();

  // An expression, or a tuple of several with commas between them.
  Node expressions();

  // An expression that stops before any `if`.
  Node disjunction();

  // A name, a literal or brackets, with any attributes, items and calls after it.
  Node operand();

  // Follows the "|".
  Node filter(Node subject);

 private:
  Node conjunction();
  Node negation();
  Node comparison();
  Node arithmetic(std::size_t level);
  Node signed_operand();
  Node filtered(Node subject);
  Node test(Node subject);
  Node atom();
  Node number();
  Node subscript(Node object);
  Node with_arguments(Node call);

  // Calls `read` for each of the items that commas divide, and takes the `close`.
  void separated(std::string_view close, const auto& read);
};

}  // namespace baton::jinja
