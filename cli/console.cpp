#include "cli/console.hpp"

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

Progress progress_line() {
  return [terminal = ::isatty(STDERR_FILENO) == 1, last_step = std::string(), last_mark = Bytes{0}](
             std::string_view step, Bytes done, Bytes total) mutable {
    const Bytes percent = total > 0 ? done * 100 / total : 100;
    const Bytes mark = terminal ? percent : percent / 10;
    if (step == last_step && mark == last_mark) return;
    last_step = step;
    last_mark = mark;
    if (total == 0) return say(step);
    const std::string line = fmt::format("{}: {}% of {}", step, percent, format_bytes(total));
    if (!terminal) return say(line);
    fmt::print(stderr, "\r{}\x1b[K{}", line, done == total ? "\n" : "");
  };
}

}  // namespace baton::cli
