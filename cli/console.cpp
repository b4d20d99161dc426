#include "cli/console.hpp"

#include <fmt/chrono.h>
#include <unistd.h>

#include <cstdio>

#include "base/error.hpp"
#include "base/file.hpp"

namespace baton::cli {

void print(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    throw Error("cannot write the output: {}", system_error_text());
  }
}

void say(std::string_view line) {
  std::fputs(fmt::format("{}{}", line, line.ends_with('\n') ? "" : "\n").c_str(), stderr);
}

void say_with_time(std::string_view line) {
  say(fmt::format("{:%F %T} {}", fmt::localtime(std::time(nullptr)), line));
}

Progress progress_line() {
  const bool terminal = ::isatty(STDERR_FILENO) == 1;
  const Seconds interval(terminal ? 0.1 : 5);
  return [=, due = after(interval)](std::string_view step, Bytes done, Bytes total) mutable {
    if (total == 0) return say(step);
    if (done < total && Clock::now() < due) return;
    due = after(interval);
    const auto line = fmt::format("{}: {}% of {}", step, done * 100 / total, format_bytes(total));
    if (!terminal) return say(line);
    fmt::print(stderr, "\r{}\x1b[K{}", line, done == total ? "\n" : "");
  };
}

}  // namespace baton::cli
