#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <utility>

namespace baton {

// A failure that is nobody's bug: a lost peer, a full disk. The message is fit to show a user.
class Error : public std::runtime_error {
 public:
  template <typename... Args>
  explicit Error(fmt::format_string<Args...> format, Args&&... args)
      : std::runtime_error(fmt::format(format, std::forward<Args>(args)...)) {}
};

// The user's file, option or request is at fault. The command line exits with 2 for these.
class InputError : public Error {
 public:
  using Error::Error;
};

[[noreturn]] void invariant_failed(const char* condition, const char* file, int line);

}  // namespace baton

// Aborts, in release builds too. For bugs only: files and peers must never be able to trip one.
#define BATON_ASSERT(condition) \
  ((condition) ? void() : ::baton::invariant_failed(#condition, __FILE__, __LINE__))
