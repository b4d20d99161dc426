#include "runtime/text/jinja/expression_parser.hpp"

#include <array>

#include "base/text.hpp"

namespace baton::jinja {
namespace {

using Kind = Node::Kind;

// From the loosest to the tightest. Jinja groups all of them from the left.
const std::array<std::vector<std::string_view>, 4> arithmetic_levels{
    {{"+", "-"}, {"~"}, {"*", "/", "//", "%"}, {"**"}}};

}  // namespace

void ExpressionParser::separated(std::string_view close, const auto& read) {
  while (!at(close)) {
    read();
    if (!accept(",")) break;
  }
  expect(close);
}

Node ExpressionParser::expressions() {
  Node first = expression();
  if (!at(",")) return first;
  Node tuple = node(Kind::tuple, "", std::move(first));
  while (accept(",") && !at(")") && !at(Lexeme::Kind::close)) adopt(tuple, expression());
  return tuple;
}

Node ExpressionParser::expression() {
  const Descent descent = descend();
  Node value = disjunction();
  while (accept("if")) {
    Node condition = disjunction();
    Node other = accept("else") ? expression() : literal(Value::undefined("else"));
    value = node(Kind::choice, "", std::move(condition), std::move(value), std::move(other));
  }
  return value;
}

Node ExpressionParser::disjunction() {
  Node left = conjunction();
  while (accept("or")) left = node(Kind::either, "", std::move(left), conjunction());
  return left;
}

Node ExpressionParser::conjunction() {
  Node left = negation();
  while (accept("and")) left = node(Kind::both, "", std::move(left), negation());
  return left;
}

Node ExpressionParser::negation() {
  if (!accept("not")) return comparison();
  const Descent descent = descend();
  return node(Kind::negation, "", negation());
}

Node ExpressionParser::comparison() {
  constexpr std::array symbols{"==", "!=", "<", "<=", ">", ">=", "in"};
  const auto at_comparison = [&] {
    return (at("not") && at("in", 1)) ||
           std::ranges::any_of(symbols, [&](std::string_view symbol) { return at(symbol); });
  };
  Node first = arithmetic(0);
  if (!at_comparison()) return first;
  Node chain = node(Kind::comparison, "", std::move(first));
  while (at_comparison()) {
    const bool negated = accept("not");
    const std::string symbol = (negated ? "not " : "") + take();
    adopt(chain, node(Kind::keyword, symbol, arithmetic(0)));
  }
  return chain;
}

Node ExpressionParser::arithmetic(std::size_t level) {
  if (level == arithmetic_levels.size()) return filtered(signed_operand());
  Node left = arithmetic(level + 1);
  while (std::ranges::any_of(arithmetic_levels[level], [&](auto symbol) { return at(symbol); })) {
    const std::string& symbol = take();
    left = node(Kind::binary, symbol, std::move(left), arithmetic(level + 1));
  }
  return left;
}

Node ExpressionParser::signed_operand() {
  if (!at("-") && !at("+")) return operand();
  const Descent descent = descend();
  const std::string& sign = take();
  return node(Kind::binary, sign, literal(0), signed_operand());
}

Node ExpressionParser::filtered(Node subject) {
  while (at("|") || at("is")) {
    subject = take() == "|" ? filter(std::move(subject)) : test(std::move(subject));
  }
  return subject;
}

Node ExpressionParser::filter(Node subject) {
  Node call = node(Kind::filter, take_name(), std::move(subject));
  if (accept("(")) return with_arguments(std::move(call));
  return call;
}

Node ExpressionParser::test(Node subject) {
  const bool negated = accept("not");
  Node call = node(Kind::test, take_name(), std::move(subject));
  const bool at_word =
      at(Lexeme::Kind::name) && !at("else") && !at("or") && !at("and") && !at("if");
  if (accept("(")) {
    call = with_arguments(std::move(call));
  } else if (at_word || at(Lexeme::Kind::string) || at(Lexeme::Kind::number) || at("[") ||
             at("{")) {
    adopt(call, operand());
  }
  if (negated) return node(Kind::negation, "", std::move(call));
  return call;
}

Node ExpressionParser::operand() {
  for (Node value = atom();;) {
    if (accept("[")) {
      value = subscript(std::move(value));
    } else if (accept("(")) {
      value = with_arguments(node(Kind::call, "", std::move(value)));
    } else if (!accept(".")) {
      return value;
    } else if (at(Lexeme::Kind::number)) {
      value = node(Kind::item, "", std::move(value), number());
    } else {
      value = node(Kind::attribute, take_name(), std::move(value));
    }
  }
}

Node ExpressionParser::atom() {
  if (accept("true") || accept("True")) return literal(true);
  if (accept("false") || accept("False")) return literal(false);
  if (accept("none") || accept("None")) return literal({});
  if (at(Lexeme::Kind::name)) return node(Kind::variable, take());
  if (at(Lexeme::Kind::number)) return number();
  if (at(Lexeme::Kind::string)) {
    Text text;
    while (at(Lexeme::Kind::string)) text.append(take());
    return literal(std::move(text));
  }
  if (accept("(")) {
    Node inner = at(")") ? node(Kind::tuple) : expressions();
    expect(")");
    return inner;
  }
  if (accept("[")) {
    Node list = node(Kind::list);
    separated("]", [&] { adopt(list, expression()); });
    return list;
  }
  if (!accept("{")) refuse("a value");
  Node dict = node(Kind::dict);
  separated("}", [&] {
    adopt(dict, expression());
    expect(":");
    adopt(dict, expression());
  });
  return dict;
}

Node ExpressionParser::number() {
  const std::string& digits = take();
  if (digits.find_first_of(".eE") == std::string::npos) {
    if (const auto whole = parse_number<std::int64_t>(digits)) return literal(*whole);
  } else if (const auto real = parse_number<double>(digits)) {
    return literal(*real);
  }
  throw InputError("the number {:.40} is out of range", digits);
}

Node ExpressionParser::subscript(Node object) {
  const auto bound = [&] { return at(":") || at("]") ? literal({}) : expression(); };
  Node access = node(Kind::item, "", std::move(object), at(":") ? literal({}) : expression());
  if (accept(":")) {
    access.kind = Kind::slice;
    adopt(access, bound());
    adopt(access, accept(":") ? bound() : literal({}));
  }
  expect("]");
  return access;
}

Node ExpressionParser::with_arguments(Node call) {
  separated(")", [&] {
    if (!at("=", 1)) return adopt(call, expression());
    const std::string& name = take_name();
    take();
    adopt(call, node(Kind::keyword, name, expression()));
  });
  return call;
}

}  // namespace baton::jinja
