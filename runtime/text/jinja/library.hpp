#pragma once

// The filters, tests, methods and global functions that a template can call.

#include <span>

#include "runtime/text/jinja/value.hpp"

namespace baton::jinja {

struct Arguments {
  Items positional;
  std::vector<std::pair<std::string_view, Value>> named;

  const Value* find(std::size_t position, std::string_view name) const {
    if (position < positional.size()) return &positional[position];
    for (const auto& argument : named) {
      if (argument.first == name) return &argument.second;
    }
    return nullptr;
  }

  const Value& at(std::size_t position, std::string_view name) const {
    if (const Value* given = find(position, name)) return *given;
    throw InputError("the argument '{}' is missing", name);
  }

  Value get(std::size_t position, std::string_view name, const Value& fallback = {}) const {
    const Value* given = find(position, name);
    return given != nullptr ? *given : fallback;
  }
};

struct Builtin {
  std::string_view name;
  Value (*call)(const Value& subject, const Arguments& arguments);
};

inline const Builtin* find_builtin(std::span<const Builtin> table, std::string_view name) {
  spend(table.size());
  for (const Builtin& builtin : table) {
    if (builtin.name == name) return &builtin;
  }
  return nullptr;
}

// These throw InputError for an unknown name. As in Jinja, a branch that is not taken may use one.
Value apply_filter(std::string_view name, const Value& subject, const Arguments& arguments);
bool apply_test(std::string_view name, const Value& subject, const Arguments& arguments);

// Null if there is none.
const Builtin* find_method(const Value& object, std::string_view name);
const Builtin* find_global(std::string_view name);

// Throws InputError if there is none.
Value call_method(const Value& object, std::string_view name, const Arguments& arguments = {});

}  // namespace baton::jinja
