#include "runtime/text/jinja/parser.hpp"

#include "runtime/text/jinja/expression_parser.hpp"

namespace baton::jinja {
namespace {

using Kind = Node::Kind;
using Words = std::initializer_list<std::string_view>;

class StatementParser : public ExpressionParser {
 public:
  using ExpressionParser::ExpressionParser;

  // Stops at the word of a tag in `ends`, or at the end if there are none.
  Node body(Words ends) {
    const Descent descent = descend();
    Node statements = node(Kind::body);
    while (!at(Lexeme::Kind::end)) {
      if (at(Lexeme::Kind::data)) {
        adopt(statements, node(Kind::output, "", literal(Value::string(take()))));
        continue;
      }
      if (accept(Lexeme::Kind::open_output)) {
        adopt(statements, node(Kind::output, "", expressions()));
      } else {
        take();
        if (std::ranges::any_of(ends, [&](auto word) { return at(word); })) return statements;
        adopt(statements, statement());
      }
      close_tag();
    }
    if (!std::empty(ends)) refuse(fmt::format("'{}'", *std::rbegin(ends)));
    return statements;
  }

 private:
  void close_tag() {
    if (!accept(Lexeme::Kind::close)) refuse("the tag's end");
  }

  Node block(Words ends) {
    accept(":");
    close_tag();
    return body(ends);
  }

  Node block_until(std::string_view end) {
    Node statements = block({end});
    take();
    return statements;
  }

  Node statement() {
    const std::string& word = take_name();
    if (word == "if") return branches();
    if (word == "for") return loop();
    if (word == "set") return assignment();
    if (word == "macro") return macro();
    if (word == "raw") return block_until("endraw");
    if (word == "generation")
      return node(Kind::output, "", captured(node(Kind::capture), "endgeneration"));
    if (word == "filter") {
      return node(Kind::output, "", captured(filter(node(Kind::capture)), "endfilter"));
    }
    if (word != "break" && word != "continue") throw InputError("unexpected tag '{:.40}'", word);
    if (!in_loop_) throw InputError("'{}' is outside a loop", word);
    return node(word == "break" ? Kind::stop_loop : Kind::next_item);
  }

  Node branches() {
    Node choice = node(Kind::branches);
    do {
      adopt(choice, expressions());
      adopt(choice, block({"elif", "else", "endif"}));
    } while (accept("elif"));
    if (take() == "else") {
      adopt(choice, literal(true));
      adopt(choice, block_until("endif"));
    }
    return choice;
  }

  Node target() {
    Node first = operand();
    if (!at(",")) return first;
    Node tuple = node(Kind::tuple, "", std::move(first));
    while (accept(",")) adopt(tuple, operand());
    return tuple;
  }

  Node loop() {
    Node made = node(Kind::loop, "", target());
    expect("in");
    adopt(made, disjunction());
    adopt(made, accept("if") ? expression() : literal(true));
    const bool outer = std::exchange(in_loop_, true);
    adopt(made, block({"else", "endfor"}));
    in_loop_ = outer;
    adopt(made, take() == "else" ? block_until("endfor") : node(Kind::body));
    return made;
  }

  Node assignment() {
    Node made = node(Kind::assignment, "", target());
    adopt(made, accept("=") ? expressions() : captured(node(Kind::capture), "endset"));
    return made;
  }

  // A block that `break` and `continue` cannot leave.
  Node enclosed_block(std::string_view end) {
    const bool outer = std::exchange(in_loop_, false);
    Node statements = block_until(end);
    in_loop_ = outer;
    return statements;
  }

  // Reads any more filters, and then the block for the capture that is innermost in `value`.
  Node captured(Node value, std::string_view end) {
    while (accept("|")) value = filter(std::move(value));
    Node statements = enclosed_block(end);
    const int added_height = statements.height + 1;
    Node* inner = &value;
    for (; inner->kind != Kind::capture; inner = &inner->children.front())
      inner->height += added_height;
    adopt(*inner, std::move(statements));
    return value;
  }

  Node macro() {
    Node made = node(Kind::macro, take_name());
    expect("(");
    while (!at(")")) {
      const std::string& name = take_name();
      adopt(made, node(Kind::keyword, name,
                       accept("=") ? expression() : literal(Value::undefined(name))));
      if (!accept(",")) break;
    }
    expect(")");
    adopt(made, enclosed_block("endmacro"));
    return made;
  }

  bool in_loop_ = false;
};

}  // namespace

Node parse(std::span<const Lexeme> lexemes, int& line) {
  return StatementParser(lexemes, line).body({});
}

}  // namespace baton::jinja
