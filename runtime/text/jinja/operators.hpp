#pragma once

#include "runtime/text/jinja/value.hpp"

namespace baton::jinja {

// `symbol` is + - * / // % ** or ~. Integers have 64 bits, and overflow is an error.
Value calculate(std::string_view symbol, const Value& left, const Value& right);

// `symbol` is == != < <= > >= "in" or "not in".
bool compare(std::string_view symbol, const Value& left, const Value& right);

// `object.name`, which prefers a method, and `object[key]`, which prefers an item.
Value attribute_of(const Value& object, std::string_view name);
Value item_of(const Value& object, const Value& key);

// Bounds that are left out are none.
Value slice_of(const Value& object, const Value& start, const Value& stop, const Value& step);

}  // namespace baton::jinja
