#include <algorithm>
#include <cmath>
#include <list>

#include "base/text.hpp"
#include "runtime/text/jinja/library.hpp"
#include "runtime/text/jinja/operators.hpp"
#include "runtime/text/jinja/printing.hpp"

namespace baton::jinja {
namespace {

Value as_string(const Value& subject, const Arguments& = {}) {
  return subject.is<String>() ? subject : printed(subject);
}

// Follows a path such as "function.name". None is the item itself.
Value reach(Value item, const Value& path) {
  spend(step_work);
  if (!path.is<String>()) return path.is<None>() ? item : item_of(item, path);
  for (const std::string_view name : split(path.text().view(), '.')) {
    const auto index = parse_number<std::int64_t>(name);
    item = item_of(item, index ? Value(*index) : Value::string(name));
  }
  return item;
}

Value sort_key(const Value& item, const Value& path, const Value& case_sensitive) {
  const Value key = reach(item, path);
  return key.is<String>() && !case_sensitive.truthy() ? call_method(key, "lower") : key;
}

Value sorted(const Value& subject, const Value& path, const Value& case_sensitive, bool reverse) {
  const Value list = subject.iterated();
  std::list<std::pair<Value, Value>> keyed;  // its sort is stable, and safe with NaN
  for (const Value& item : list.items())
    keyed.emplace_back(sort_key(item, path, case_sensitive), item);
  keyed.sort([&](const auto& a, const auto& b) {
    return reverse ? less(b.first, a.first) : less(a.first, b.first);
  });
  Items items;
  for (auto& entry : keyed) items.push_back(std::move(entry.second));
  return Value::list(std::move(items));
}

Value sort(const Value& subject, const Arguments& arguments) {
  return sorted(subject, arguments.get(2, "attribute"), arguments.get(1, "case_sensitive"),
                arguments.get(0, "reverse").truthy());
}

Value dictsort(const Value& subject, const Arguments& arguments) {
  const bool by_value = equal(arguments.get(1, "by"), Value::string("value"));
  return sorted(call_method(subject, "items"), by_value ? 1 : 0, arguments.get(0, "case_sensitive"),
                arguments.get(2, "reverse").truthy());
}

template <bool largest>
Value extreme(const Value& subject, const Arguments& arguments) {
  return item_of(
      sorted(subject, arguments.get(1, "attribute"), arguments.get(0, "case_sensitive"), largest),
      0);
}

Value unique(const Value& subject, const Arguments& arguments) {
  const Value list = subject.iterated();
  Dict seen;
  for (const Value& item : list.items()) {
    Value key = sort_key(item, arguments.get(1, "attribute"), arguments.get(0, "case_sensitive"));
    if (seen.find(key) == nullptr) seen.entries.emplace_back(std::move(key), item);
  }
  return call_method(Value::dict(std::move(seen.entries)), "values");
}

// The arguments after the first `count`, to pass on to another filter or test.
Arguments after(std::size_t count, const Arguments& arguments) {
  const Items& all = arguments.positional;
  return {Items(all.begin() + std::min(count, all.size()), all.end()), arguments.named};
}

// Jinja's map and select take anything false as empty.
Value items_if_any(const Value& subject) {
  return subject.truthy() ? subject.iterated() : Value::list({});
}

Value map(const Value& subject, const Arguments& arguments) {
  const Value list = items_if_any(subject);
  const Arguments rest = after(1, arguments);
  const bool by_attribute = arguments.positional.empty();
  if (!by_attribute && arguments.positional[0].text().view() == "map") {
    throw InputError(
        "map cannot apply map");  // its arguments alone would set the recursion's depth
  }
  Items results;
  for (const Value& item : list.items()) {
    if (!by_attribute) {
      results.push_back(apply_filter(arguments.positional[0].text().view(), item, rest));
      continue;
    }
    const Value found = reach(item, arguments.at(0, "attribute"));
    results.push_back(found.is<Undefined>() ? arguments.get(0, "default", found) : found);
  }
  return Value::list(std::move(results));
}

template <bool keep, bool by_attribute>
Value select(const Value& subject, const Arguments& arguments) {
  const Value list = items_if_any(subject);
  Value path;
  if constexpr (by_attribute) path = arguments.at(0, "attribute");
  const Value* test = arguments.find(by_attribute ? 1 : 0, "test");
  const Arguments rest = after(by_attribute ? 2 : 1, arguments);
  Items kept;
  for (const Value& item : list.items()) {
    const Value tested = reach(item, path);
    const bool passes =
        test != nullptr ? apply_test(test->text().view(), tested, rest) : tested.truthy();
    if (passes == keep) kept.push_back(item);
  }
  return Value::list(std::move(kept));
}

Value join(const Value& subject, const Arguments& arguments) {
  const Value list = subject.iterated();
  Items texts;
  for (const Value& item : list.items())
    texts.push_back(as_string(reach(item, arguments.get(1, "attribute"))));
  return call_method(as_string(arguments.get(0, "d", Text())), "join",
                     {{Value::list(std::move(texts))}});
}

Value sum(const Value& subject, const Arguments& arguments) {
  const Value list = subject.iterated();
  Value total = arguments.get(1, "start", 0);
  for (const Value& item : list.items())
    total = calculate("+", total, reach(item, arguments.get(0, "attribute")));
  return total;
}

// A string, or that many spaces.
Value indentation(const Value& width) {
  return width.is<String>() ? width : calculate("*", Value::string(" "), width);
}

Value indent(const Value& subject, const Arguments& arguments) {
  const Value margin = indentation(arguments.get(0, "width", 4));
  const Value lines =
      call_method(calculate("+", subject.text(), Value::string("\n")), "splitlines");
  Text text;
  for (const Value& line : lines.items()) {
    const bool is_first = &line == lines.items().data();
    if (!is_first) text.append("\n");
    if (is_first ? arguments.get(1, "first").truthy()
                 : line.truthy() || arguments.get(2, "blank").truthy()) {
      text.append(margin.text());
    }
    text.append(line.text());
  }
  return text;
}

// With transformers' parameters, which differ from Jinja's.
Value tojson(const Value& subject, const Arguments& arguments) {
  JsonStyle style{.ensure_ascii = arguments.get(0, "ensure_ascii").truthy(),
                  .sort_keys = arguments.get(3, "sort_keys").truthy()};
  if (const Value width = arguments.get(1, "indent"); !width.is<None>()) {
    style.indent = indentation(width).text();
    style.item_separator = Text(",");
  }
  if (const Value separators = arguments.get(2, "separators"); !separators.is<None>()) {
    style.item_separator = item_of(separators, 0).text();
    style.key_separator = item_of(separators, 1).text();
  }
  return to_json(subject, style);
}

Value with_default(const Value& subject, const Arguments& arguments) {
  const bool missing =
      subject.is<Undefined>() || (arguments.get(1, "boolean").truthy() && !subject.truthy());
  return missing ? arguments.get(0, "default_value", Text()) : subject;
}

std::optional<double> number_in(const Value& subject) {
  if (subject.is_number() || subject.is<Undefined>()) return subject.number();
  if (!subject.is<String>()) return std::nullopt;
  spend(subject.text().size());
  return parse_number<double>(trim(subject.text().view()));
}

Value to_integer(const Value& subject, const Arguments& arguments) {
  if (subject.is_integer()) return subject.integer();
  const auto number = number_in(subject);
  if (!number || !(std::abs(*number) < 0x1p63)) return arguments.get(0, "default", 0);
  return static_cast<std::int64_t>(*number);
}

Value to_float(const Value& subject, const Arguments& arguments) {
  const auto number = number_in(subject);
  return number ? Value(*number) : arguments.get(0, "default", 0.0);
}

Value length(const Value& subject, const Arguments&) { return subject.length(); }
Value escape(const Value& subject, const Arguments&) {
  return Value::markup(html_escaped(subject));
}

Value items(const Value& subject, const Arguments&) {
  return subject.is<Undefined>() ? subject.iterated() : call_method(subject, "items");
}

Value reverse(const Value& subject, const Arguments&) {
  return slice_of(subject.is<String>() ? subject : subject.iterated(), {}, {}, -1);
}

constexpr Builtin filters[] = {
    {"abs", [](const Value& x, const Arguments&) { return less(x, 0) ? calculate("-", 0, x) : x; }},
    {"count", length},
    {"d", with_default},
    {"default", with_default},
    {"dictsort", dictsort},
    {"e", escape},
    {"escape", escape},
    {"first", [](const Value& x, const Arguments&) { return item_of(x.iterated(), 0); }},
    {"float", to_float},
    {"indent", indent},
    {"int", to_integer},
    {"items", items},
    {"join", join},
    {"last", [](const Value& x, const Arguments&) { return item_of(x.iterated(), -1); }},
    {"length", length},
    {"list", [](const Value& x, const Arguments&) { return Value::list(x.iterated().items()); }},
    {"map", map},
    {"max", extreme<true>},
    {"min", extreme<false>},
    {"reject", select<false, false>},
    {"rejectattr", select<false, true>},
    {"reverse", reverse},
    {"safe", [](const Value& x, const Arguments&) { return Value::markup(printed(x)); }},
    {"select", select<true, false>},
    {"selectattr", select<true, true>},
    {"sort", sort},
    {"string", as_string},
    {"sum", sum},
    {"tojson", tojson},
    {"unique", unique},
};

// Filters that are a method of their subject made a string.
constexpr std::pair<std::string_view, std::string_view> string_filters[] = {
    {"capitalize", "capitalize"}, {"lower", "lower"}, {"replace", "replace"},
    {"title", "title"},           {"trim", "strip"},  {"upper", "upper"}};

}  // namespace

Value apply_filter(std::string_view name, const Value& subject, const Arguments& arguments) {
  if (const Builtin* filter = find_builtin(filters, name)) return filter->call(subject, arguments);
  for (const auto& [filter, method] : string_filters) {
    if (name == filter) return call_method(as_string(subject), method, arguments);
  }
  throw InputError("the filter '{:.40}' is not supported", name);
}

}  // namespace baton::jinja
