#pragma once

// The Python values that a template sees. All but namespaces are immutable, as in the sandbox that
// transformers uses, so copies are cheap and no value can own itself.

#include <concepts>
#include <memory>
#include <variant>

#include "base/error.hpp"
#include "runtime/text/jinja/text.hpp"

namespace baton::jinja {

class Value;
struct Node;
struct Scope;

using Items = std::vector<Value>;
using Entries = std::vector<std::pair<Value, Value>>;

struct None {};
struct Undefined;
struct String;
struct List;
struct Dict;
struct Loop;
struct Function;

// Its attributes belong to the rendering.
struct Namespace {
  Scope* attributes;
};

class Value {
 public:
  Value() = default;  // None
  Value(std::same_as<bool> auto truth) : data_(truth) {}
  template <std::integral T>
    requires(!std::same_as<T, bool>)
  Value(T number) : data_(static_cast<std::int64_t>(number)) {}
  Value(std::same_as<double> auto number) : data_(number) {}
  Value(Text text);
  Value(Namespace space) : data_(space) {}
  Value(Loop loop);
  Value(Function function);

  static Value undefined(std::string_view name);
  static Value string(std::string_view text, Origin origin = from_template) {
    return Text(text, origin);
  }
  static Value markup(Text text);
  static Value list(Items items, bool is_tuple = false);
  static Value dict(Entries entries);  // whose keys differ

  // Null if it is something else.
  template <typename T>
  const T* get_if() const {
    if constexpr (std::is_arithmetic_v<T> || std::same_as<T, None> || std::same_as<T, Namespace>) {
      return std::get_if<T>(&data_);
    } else {
      const auto* shared = std::get_if<std::shared_ptr<const T>>(&data_);
      return shared != nullptr ? shared->get() : nullptr;
    }
  }

  template <typename T>
  bool is() const {
    return get_if<T>() != nullptr;
  }

  bool truthy() const;
  bool is_integer() const { return is<std::int64_t>() || is<bool>(); }
  bool is_number() const { return is_integer() || is<double>(); }

  // These throw InputError if it is something else.
  std::int64_t integer() const;
  double number() const;
  const Text& text() const;
  const Entries& entries() const;
  [[noreturn]] void refuse(std::string_view wanted) const;

  // What a `for` loop visits, as a list.
  Value iterated() const;
  const Items& items() const;
  std::size_t length() const;

  std::string_view type_name() const;

 private:
  using Data = std::variant<None, bool, std::int64_t, double, Namespace,
                            std::shared_ptr<const Undefined>, std::shared_ptr<const String>,
                            std::shared_ptr<const List>, std::shared_ptr<const Dict>,
                            std::shared_ptr<const Loop>, std::shared_ptr<const Function>>;

  template <typename T>
  static Value boxed(T content, int depth = 0);

  Data data_;
  int depth_ = 0;  // bounded, so that whatever recurses over a value is too
};

struct Undefined {
  std::string name;
  HeldMemory memory;
};

struct String {
  Text text;
  bool is_markup = false;  // from `safe`: adding it to a plain string escapes that one as HTML
  HeldMemory memory;
};

struct List {
  Items items;
  bool is_tuple = false;
  HeldMemory memory;
};

struct Dict {
  Entries entries;
  HeldMemory memory;

  const Value* find(const Value& key) const;
  const Value* find(std::string_view key) const;
};

struct Loop {
  Value list;
  std::size_t index = 0;
  HeldMemory memory;
};

// A macro, a method of `self`, or else a global function.
struct Function {
  std::string_view name;  // in the template's syntax tree or a table
  Value self;
  const Node* macro = nullptr;
  std::weak_ptr<Scope> closure;
  HeldMemory memory;
};

// Variables by name. The names are in the template's syntax tree, or outlive the rendering.
struct Scope {
  std::shared_ptr<Scope> parent;
  std::vector<std::pair<std::string_view, Value>> variables;
  HeldMemory memory;

  const Value* find(std::string_view name) const;
  void set(std::string_view name, Value value);
};

// Python's == and <.
bool equal(const Value& left, const Value& right);
bool less(const Value& left, const Value& right);

// Replaces the key's value, or adds both.
void set_entry(Entries& entries, Value key, Value value);

}  // namespace baton::jinja
