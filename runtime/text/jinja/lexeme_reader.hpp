#pragma once

#include <algorithm>

#include "runtime/text/jinja/parser.hpp"

namespace baton::jinja {

// The position that the parsers of statements and of expressions share.
class LexemeReader {
 public:
  LexemeReader(std::span<const Lexeme> lexemes, int& line) : rest_(lexemes), line_(line) {}

  const Lexeme& peek(std::size_t ahead = 0) const {
    return rest_[std::min(ahead, rest_.size() - 1)];
  }

  // True at this name or symbol.
  bool at(std::string_view word, std::size_t ahead = 0) const {
    const Lexeme& next = peek(ahead);
    return (next.kind == Lexeme::Kind::name || next.kind == Lexeme::Kind::symbol) &&
           next.text == word;
  }
  bool at(Lexeme::Kind kind) const { return peek().kind == kind; }

  const std::string& take() {
    const Lexeme& taken = peek();
    line_ = taken.line;
    if (rest_.size() > 1) rest_ = rest_.subspan(1);
    return taken.text;
  }

  bool accept(auto wanted) {
    if (!at(wanted)) return false;
    take();
    return true;
  }

  void expect(std::string_view word) {
    if (!accept(word)) refuse(fmt::format("'{}'", word));
  }

  const std::string& take_name() {
    if (!at(Lexeme::Kind::name)) refuse("a name");
    return take();
  }

  [[noreturn]] void refuse(std::string_view wanted) {
    line_ = peek().line;
    if (at(Lexeme::Kind::end)) throw InputError("expected {} before the end", wanted);
    if (at(Lexeme::Kind::close)) throw InputError("expected {} before the tag's end", wanted);
    throw InputError("expected {}, not '{:.40}'", wanted, peek().text);
  }

  [[nodiscard]] Descent descend() { return {depth_, max_nesting}; }

  template <typename... Children>
  Node node(Node::Kind kind, std::string_view name = "", Children... children) const {
    Node made{.kind = kind, .line = line_, .name = std::string(name)};
    (adopt(made, std::move(children)), ...);
    return made;
  }

  Node literal(Value value) const {
    return {.kind = Node::Kind::literal, .line = line_, .value = std::move(value)};
  }

  static void adopt(Node& parent, Node child) {
    parent.height = std::max(parent.height, child.height + 1);
    check_depth(parent.height, max_nesting);
    parent.children.push_back(std::move(child));
  }

 private:
  std::span<const Lexeme> rest_;
  int& line_;
  int depth_ = 0;
};

}  // namespace baton::jinja
