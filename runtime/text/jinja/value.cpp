#include "runtime/text/jinja/value.hpp"

#include <algorithm>
#include <array>

namespace baton::jinja {

template <typename T>
Value Value::boxed(T content, int depth) {
  check_depth(depth, max_nesting);
  content.memory.grow(sizeof(T) + step_work);
  Value value;
  value.data_ = std::make_shared<const T>(std::move(content));
  value.depth_ = depth;
  return value;
}

Value::Value(Text text) : Value(boxed(String{std::move(text)})) {}

Value::Value(Loop loop) {
  const int depth = loop.list.depth_ + 1;
  *this = boxed(std::move(loop), depth);
}

Value::Value(Function function) {
  const int depth = function.self.depth_ + 1;
  *this = boxed(std::move(function), depth);
}

Value Value::undefined(std::string_view name) {
  return boxed(Undefined{std::string(name.substr(0, 100))});
}

Value Value::markup(Text text) { return boxed(String{std::move(text), true}); }

Value Value::list(Items items, bool is_tuple) {
  int depth = 0;
  for (const Value& item : items) depth = std::max(depth, item.depth_);
  List list{std::move(items), is_tuple};
  list.memory.grow(list.items.size() * sizeof(Value));
  return boxed(std::move(list), depth + 1);
}

Value Value::dict(Entries entries) {
  int depth = 0;
  for (const auto& [key, value] : entries) depth = std::max({depth, key.depth_, value.depth_});
  Dict dict{std::move(entries)};
  dict.memory.grow(dict.entries.size() * 2 * sizeof(Value));
  return boxed(std::move(dict), depth + 1);
}

bool Value::truthy() const {
  if (is_number()) return number() != 0;
  if (is<String>()) return text().size() != 0;
  if (is<List>() || is<Dict>()) return length() != 0;
  return !is<None>() && !is<Undefined>();
}

std::int64_t Value::integer() const {
  if (const auto* truth = get_if<bool>()) return *truth ? 1 : 0;
  if (const auto* whole = get_if<std::int64_t>()) return *whole;
  refuse("an integer");
}

double Value::number() const {
  if (!is_number()) refuse("a number");
  return is<double>() ? *get_if<double>() : static_cast<double>(integer());
}

const Text& Value::text() const {
  if (!is<String>()) refuse("a string");
  return get_if<String>()->text;
}

const Entries& Value::entries() const {
  if (!is<Dict>()) refuse("a dict");
  return get_if<Dict>()->entries;
}

const Items& Value::items() const {
  if (!is<List>()) refuse("a list");
  return get_if<List>()->items;
}

void Value::refuse(std::string_view wanted) const {
  if (const auto* missing = get_if<Undefined>())
    throw InputError("'{}' is undefined", missing->name);
  throw InputError("expected {}, not {}", wanted, type_name());
}

Value Value::iterated() const {
  if (is<List>()) return *this;
  Items visited;
  if (is<Dict>()) {
    for (const auto& entry : entries()) visited.push_back(entry.first);
  } else if (is<String>()) {
    const auto offsets = text().character_offsets();
    for (std::size_t i = 1; i < offsets.size(); ++i) {
      visited.emplace_back(text().slice(offsets[i - 1], offsets[i]));
    }
  } else if (!is<Undefined>()) {
    refuse("something to loop over");
  }
  return list(std::move(visited));
}

std::size_t Value::length() const {
  if (is<String>()) return text().character_offsets().size() - 1;
  if (is<Dict>()) return entries().size();
  return is<Undefined>() ? 0 : items().size();
}

std::string_view Value::type_name() const {
  constexpr std::array<std::string_view, std::variant_size_v<Data>> names{
      "none",     "a boolean", "an integer", "a float", "a namespace", "an undefined value",
      "a string", "a list",    "a dict",     "a loop",  "a function"};
  return names[data_.index()];
}

const Value* Dict::find(const Value& key) const {
  for (const auto& entry : entries) {
    if (equal(entry.first, key)) return &entry.second;
  }
  return nullptr;
}

const Value* Dict::find(std::string_view key) const {
  for (const auto& [name, value] : entries) {
    spend(4 + key.size());
    if (name.is<String>() && name.text().view() == key) return &value;
  }
  return nullptr;
}

const Value* Scope::find(std::string_view name) const {
  for (const Scope* scope = this; scope != nullptr; scope = scope->parent.get()) {
    spend((1 + scope->variables.size()) * (2 + name.size() / 8));
    for (const auto& variable : scope->variables) {
      if (variable.first == name) return &variable.second;
    }
  }
  return nullptr;
}

void Scope::set(std::string_view name, Value value) {
  spend(variables.size() * (2 + name.size() / 8));
  for (auto& variable : variables) {
    if (variable.first != name) continue;
    variable.second = std::move(value);
    return;
  }
  memory.grow(2 * sizeof(Value));
  variables.emplace_back(name, std::move(value));
}

bool equal(const Value& left, const Value& right) {
  spend(step_work / 2);
  if (left.is_integer() && right.is_integer()) return left.integer() == right.integer();
  if (left.is_number() && right.is_number()) return left.number() == right.number();
  if (left.type_name() != right.type_name()) return false;
  if (left.is<String>()) {
    if (left.text().size() == right.text().size()) spend(left.text().size());
    return left.text().view() == right.text().view();
  }
  if (left.is<List>()) return std::ranges::equal(left.items(), right.items(), equal);
  if (left.is<Dict>()) {
    return left.length() == right.length() &&
           std::ranges::all_of(left.entries(), [&](const auto& entry) {
             const Value* other = right.get_if<Dict>()->find(entry.first);
             return other != nullptr && equal(entry.second, *other);
           });
  }
  if (const auto* space = left.get_if<Namespace>()) {
    return space->attributes == right.get_if<Namespace>()->attributes;
  }
  return left.is<None>() || left.is<Undefined>();
}

bool less(const Value& left, const Value& right) {
  spend(step_work);
  if (left.is<String>()) {
    spend(std::min(left.text().size(), right.text().size()));
    return left.text().view() < right.text().view();
  }
  if (left.is<List>()) {
    return std::ranges::lexicographical_compare(left.items(), right.items(), less);
  }
  if (left.is_integer() && right.is_integer()) return left.integer() < right.integer();
  return left.number() < right.number();
}

void set_entry(Entries& entries, Value key, Value value) {
  for (auto& entry : entries) {
    if (!equal(entry.first, key)) continue;
    entry.second = std::move(value);
    return;
  }
  entries.emplace_back(std::move(key), std::move(value));
}

}  // namespace baton::jinja
