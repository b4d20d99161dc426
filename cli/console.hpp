#pragma once

#include <string_view>

#include "base/progress.hpp"

namespace baton::cli {

// A result, to standard output, at once. Throws Error if it cannot be written.
void print(std::string_view text);

// A line of progress or advice, to standard error.
void say(std::string_view line);

void say_with_time(std::string_view line);

// Redraws one line on a terminal; elsewhere, reports every few seconds.
Progress progress_line();

}  // namespace baton::cli
