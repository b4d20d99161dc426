#pragma once

#include <doctest/doctest.h>

#include <initializer_list>
#include <string>
#include <string_view>

#include "base/error.hpp"

namespace baton::testing {

inline void check_mentions(const std::string& text, std::initializer_list<std::string_view> parts) {
  for (const std::string_view part : parts) {
    CHECK_MESSAGE(text.contains(part), "expected '", part, "' in: ", text);
  }
}

// Checks that `action` throws an `Expected` whose message holds each of `parts`.
template <typename Expected = InputError, typename Action>
void check_refuses(Action&& action, std::initializer_list<std::string_view> parts) {
  try {
    action();
    FAIL_CHECK("expected an error that mentions '", *parts.begin(), "'");
  } catch (const Expected& error) {
    check_mentions(error.what(), parts);
  }
}

}  // namespace baton::testing
