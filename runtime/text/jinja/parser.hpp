#pragma once

#include <span>

#include "runtime/text/jinja/lexer.hpp"
#include "runtime/text/jinja/value.hpp"

namespace baton::jinja {

// A statement or an expression. Each kind's comment lists its children.
struct Node {
  enum class Kind {
    literal,     // none; has a value
    variable,    // none; named
    list,        // items
    tuple,       // items
    dict,        // key, value, key, value...
    attribute,   // object; named
    item,        // object, key
    slice,       // object, start, stop, step
    call,        // function, arguments
    filter,      // subject, arguments; named
    test,        // subject, arguments; named
    keyword,     // value; a named argument, or a parameter with its default
    negation,    // operand
    both,        // left, right
    either,      // left, right
    binary,      // left, right; named by the operator
    comparison,  // first operand, then a keyword named by its operator for each other
    choice,      // condition, value, other value
    capture,     // body, whose output is the value

    body,        // statements
    output,      // expression
    branches,    // condition, body, condition, body...
    loop,        // target, sequence, condition, body, body for no items
    assignment,  // target, expression
    macro,       // parameters, body; named
    stop_loop,   // none
    next_item,   // none
  };

  Kind kind;
  int line = 0;
  int height = 0;
  std::string name;
  Value value;
  std::vector<Node> children;
};

// Throws InputError, leaving in `line` where it happened.
Node parse(std::span<const Lexeme> lexemes, int& line);

}  // namespace baton::jinja
