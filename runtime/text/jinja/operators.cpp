#include "runtime/text/jinja/operators.hpp"

#include <algorithm>
#include <cmath>

#include "runtime/text/jinja/library.hpp"
#include "runtime/text/jinja/printing.hpp"

namespace baton::jinja {
namespace {

Value calculate_integers(std::string_view symbol, std::int64_t left, std::int64_t right) {
  std::int64_t result = 0;
  bool overflows = false;
  if (symbol == "+") {
    overflows = __builtin_add_overflow(left, right, &result);
  } else if (symbol == "-") {
    overflows = __builtin_sub_overflow(left, right, &result);
  } else if (symbol == "*") {
    overflows = __builtin_mul_overflow(left, right, &result);
  } else if (symbol == "**") {
    result = 1;
    for (; right > 0 && !overflows; --right) {
      spend(step_work);
      overflows = __builtin_mul_overflow(result, left, &result);
    }
  } else if (right == -1) {
    overflows = symbol == "//" && __builtin_sub_overflow(0, left, &result);
  } else {
    // Python rounds a quotient down, where C++ rounds it towards zero.
    const int adjust = left % right != 0 && (left < 0) != (right < 0) ? 1 : 0;
    result = symbol == "//" ? left / right - adjust : left % right + adjust * right;
  }
  if (overflows) throw InputError("an integer overflows");
  return result;
}

Value calculate_numbers(std::string_view symbol, const Value& left, const Value& right) {
  const double a = left.number();
  const double b = right.number();
  if (b == 0 && (symbol[0] == '/' || symbol == "%")) throw InputError("division by zero");
  if (left.is_integer() && right.is_integer() && symbol != "/" && (symbol != "**" || b >= 0)) {
    return calculate_integers(symbol, left.integer(), right.integer());
  }
  if (symbol == "+") return a + b;
  if (symbol == "-") return a - b;
  if (symbol == "*") return a * b;
  if (symbol == "/") return a / b;
  if (symbol == "**") return std::pow(a, b);
  return symbol == "//" ? std::floor(a / b) : a - b * std::floor(a / b);
}

bool is_sequence(const Value& value) { return value.is<String>() || value.is<List>(); }

Value joined(const Value& left, const Value& right) {
  if (const auto* list = left.get_if<List>()) {
    Items items = list->items;
    items.append_range(right.items());
    return Value::list(std::move(items), list->is_tuple);
  }
  if (!right.is<String>()) right.refuse("a string to add to a string");
  if (left.get_if<String>()->is_markup || right.get_if<String>()->is_markup) {
    Text text = html_escaped(left);
    text.append(html_escaped(right));
    return Value::markup(std::move(text));
  }
  Text text = left.text();
  text.append(right.text());
  return text;
}

Value repeated(const Value& sequence, std::int64_t count) {
  Value result = slice_of(sequence, 0, 0, {});
  for (Value power = sequence; count > 0; count /= 2) {
    if (count % 2 == 1) result = joined(result, power);
    if (count > 1) power = joined(power, power);
  }
  return result;
}

bool contains(const Value& container, const Value& member) {
  if (container.is<String>())
    return container.text().find(member.text().view()) != std::string::npos;
  if (const auto* dict = container.get_if<Dict>()) return dict->find(member) != nullptr;
  const Value list = container.iterated();
  return std::ranges::any_of(list.items(), [&](const Value& item) { return equal(item, member); });
}

Value loop_attribute(const Loop& loop, std::string_view name) {
  const Items& items = loop.list.items();
  const std::size_t left = items.size() - loop.index;
  if (name == "index0") return loop.index;
  if (name == "index") return loop.index + 1;
  if (name == "first") return loop.index == 0;
  if (name == "last") return left == 1;
  if (name == "length") return items.size();
  if (name == "revindex") return left;
  if (name == "revindex0") return left - 1;
  if (name == "previtem" && loop.index > 0) return items[loop.index - 1];
  if (name == "nextitem" && left > 1) return items[loop.index + 1];
  return Value::undefined(name);
}

}  // namespace

Value calculate(std::string_view symbol, const Value& left, const Value& right) {
  if (symbol == "~") {
    Text text = printed(left);
    print(right, text);
    return text;
  }
  if (symbol == "+" && is_sequence(left)) return joined(left, right);
  if (symbol == "*" && is_sequence(left)) return repeated(left, right.integer());
  if (symbol == "*" && is_sequence(right)) return repeated(right, left.integer());
  if (symbol == "+" && is_sequence(right)) left.refuse(right.type_name());
  return calculate_numbers(symbol, left, right);
}

bool compare(std::string_view symbol, const Value& left, const Value& right) {
  if (symbol == "==") return equal(left, right);
  if (symbol == "!=") return !equal(left, right);
  if (symbol == "<") return less(left, right);
  if (symbol == ">=") return !less(left, right);
  if (symbol == ">" || symbol == "<=") {
    return less(right, left) == (symbol == ">");
  }
  return contains(right, left) == (symbol == "in");
}

Value attribute_of(const Value& object, std::string_view name) {
  if (object.is<Undefined>()) object.refuse("");
  if (const Builtin* method = find_method(object, name)) return Function{method->name, object};
  if (const auto* loop = object.get_if<Loop>()) return loop_attribute(*loop, name);
  const Value* found = nullptr;
  if (const auto* dict = object.get_if<Dict>()) found = dict->find(name);
  if (const auto* space = object.get_if<Namespace>()) found = space->attributes->find(name);
  return found != nullptr ? *found : Value::undefined(name);
}

Value item_of(const Value& object, const Value& key) {
  if (object.is<Undefined>()) object.refuse("");
  if (const auto* dict = object.get_if<Dict>()) {
    if (const Value* found = dict->find(key)) return *found;
  }
  if (key.is<String>()) return attribute_of(object, key.text().view());
  if (key.is_integer() && is_sequence(object)) {
    const auto length = static_cast<std::int64_t>(object.length());
    const std::int64_t index = key.integer() + (key.integer() < 0 ? length : 0);
    if (index >= 0 && index < length) {
      return object.is<List>() ? object.items()[index] : slice_of(object, index, index + 1, {});
    }
  }
  return Value::undefined(fmt::format("item {}", printed(key).view()));
}

Value slice_of(const Value& object, const Value& start, const Value& stop, const Value& step) {
  if (!is_sequence(object)) object.refuse("a string or a list");
  const auto length = static_cast<std::int64_t>(object.length());
  const std::int64_t stride =
      step.is<None>() ? 1 : std::clamp(step.integer(), -length - 1, length + 1);
  if (stride == 0) throw InputError("a slice's step is zero");
  const std::int64_t lowest = stride > 0 ? 0 : -1;
  const std::int64_t highest = lowest + length;
  const auto bound = [&](const Value& given, std::int64_t fallback) {
    if (given.is<None>()) return fallback;
    return std::clamp(given.integer() + (given.integer() < 0 ? length : 0), lowest, highest);
  };
  const std::int64_t begin = bound(start, stride > 0 ? lowest : highest);
  const std::int64_t end = bound(stop, stride > 0 ? highest : lowest);
  const auto visit = [&](const auto& take) {
    for (std::int64_t i = begin; stride > 0 ? i < end : i > end; i += stride) take(i);
  };
  if (const auto* list = object.get_if<List>()) {
    Items items;
    visit([&](std::int64_t i) { items.push_back(list->items[i]); });
    return Value::list(std::move(items), list->is_tuple);
  }
  const auto offsets = object.text().character_offsets();
  if (stride == 1) return object.text().slice(offsets[begin], offsets[std::max(begin, end)]);
  Text text;
  visit([&](std::int64_t i) { text.append(object.text(), offsets[i], offsets[i + 1]); });
  return text;
}

}  // namespace baton::jinja
