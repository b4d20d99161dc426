// Jinja's tests, as in `x is defined`.

#include "runtime/text/jinja/library.hpp"
#include "runtime/text/jinja/operators.hpp"

namespace baton::jinja {
namespace {

template <typename... Types>
Value is_any(const Value& subject, const Arguments&) {
  return (subject.is<Types>() || ...);
}

template <bool truth>
Value is_exactly(const Value& subject, const Arguments&) {
  return subject.is<bool>() && subject.truthy() == truth;
}

bool divides(const Value& divisor, const Value& number) {
  return !calculate("%", number, divisor).truthy();
}

Value is_same(const Value& subject, const Arguments& arguments) {
  const Value& other = arguments.at(0, "other");
  return subject.type_name() == other.type_name() && equal(subject, other);
}

constexpr Builtin tests[] = {
    {"defined", [](const Value& x, const Arguments&) -> Value { return !x.is<Undefined>(); }},
    {"undefined", is_any<Undefined>},
    {"none", is_any<None>},
    {"string", is_any<String>},
    {"mapping", is_any<Dict>},
    {"iterable", is_any<String, List, Dict, Undefined>},
    {"sequence", is_any<String, List, Dict, Undefined>},
    {"boolean", is_any<bool>},
    {"integer", is_any<std::int64_t>},
    {"float", is_any<double>},
    {"number", is_any<bool, std::int64_t, double>},
    {"callable", is_any<Function>},
    {"true", is_exactly<true>},
    {"false", is_exactly<false>},
    {"sameas", is_same},
    {"even", [](const Value& x, const Arguments&) -> Value { return divides(2, x); }},
    {"odd", [](const Value& x, const Arguments&) -> Value { return !divides(2, x); }},
    {"divisibleby",
     [](const Value& x, const Arguments& a) -> Value { return divides(a.at(0, "num"), x); }},
};

constexpr std::pair<std::string_view, std::string_view> comparisons[] = {
    {"eq", "=="}, {"equalto", "=="}, {"ne", "!="},         {"lt", "<"},  {"lessthan", "<"},
    {"le", "<="}, {"gt", ">"},       {"greaterthan", ">"}, {"ge", ">="}, {"in", "in"}};

}  // namespace

bool apply_test(std::string_view name, const Value& subject, const Arguments& arguments) {
  if (const Builtin* test = find_builtin(tests, name))
    return test->call(subject, arguments).truthy();
  for (const auto& [word, symbol] : comparisons) {
    if (name == word || name == symbol) return compare(symbol, subject, arguments.at(0, "other"));
  }
  throw InputError("the test '{:.40}' is not supported", name);
}

}  // namespace baton::jinja
