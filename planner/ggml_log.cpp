#include "planner/ggml_log.hpp"

#include <ggml.h>

#include <cstdio>
#include <mutex>
#include <string_view>
#include <utility>

#include "base/text.hpp"

namespace baton {
namespace {

// A thread that never takes its errors must not collect them for ever.
constexpr std::size_t max_kept_bytes = 4096;

thread_local std::string kept_errors;

void keep_errors(ggml_log_level level, const char* text, void* /*user_data*/) {
  if (level != GGML_LOG_LEVEL_ERROR) return;
  if (kept_errors.size() > max_kept_bytes) kept_errors.clear();
  kept_errors += text;
}

// ggml starts a line with the name of the function that logs it.
std::string_view without_function_name(std::string_view line) {
  const std::size_t colon = line.find(": ");
  const bool named = line.starts_with("gg") && colon != line.npos && line.find(' ') > colon;
  return named ? line.substr(colon + 2) : line;
}

// The message itself may be only "CUDA error".
void say_last_words(const char* message) {
  std::fprintf(stderr, "%s%s\n", kept_errors.c_str(), message);
}

}  // namespace

void silence_ggml() {
  static std::once_flag once;
  std::call_once(once, [] {
    ggml_log_set(keep_errors, nullptr);
    ggml_set_abort_callback(say_last_words);
  });
}

std::string take_ggml_error() {
  const std::string lines = std::exchange(kept_errors, {});
  std::string message;
  for (const std::string_view line : split(lines, '\n')) {
    if (trim(line).empty()) continue;
    if (!message.empty()) message += "; ";
    message += without_function_name(trim(line));
  }
  return message;
}

}  // namespace baton
