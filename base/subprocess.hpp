#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "base/file.hpp"

namespace baton {

// A child process with piped standard streams. It is killed when this object goes, and its
// standard input ends when this process does.
class Subprocess {
 public:
  // `arguments[0]` is the program's path, or its name on the PATH; no shell is involved. With
  // `whole_input`, that is all of its standard input. Throws Error.
  explicit Subprocess(const std::vector<std::string>& arguments,
                      std::optional<std::string_view> whole_input = std::nullopt);
  Subprocess(const Subprocess&) = delete;
  Subprocess& operator=(const Subprocess&) = delete;
  ~Subprocess();

  pid_t pid() const { return pid_; }

  // For a few bytes, which a pipe has room for. Its input stays open.
  void write(std::string_view text) const;

  // Waits for more of either stream. False once both have ended, or at the deadline.
  bool read_more(Instant deadline);

  // What has been read of its output, and not taken by read_line().
  const std::string& output() const { return exit_.output; }
  const std::string& errors() const { return exit_.errors; }

  // The next line of its output. Nothing if the output ends or the deadline passes first.
  std::optional<std::string> read_line(Instant deadline);

  struct Exit {
    int code = 0;        // -1 after a signal
    int signal = 0;      // that ended it, or 0
    std::string output;  // what read_line() has not taken
    std::string errors;
  };

  // Nothing if it is still running at the deadline.
  std::optional<Exit> wait(Instant deadline);

 private:
  pid_t pid_ = 0;
  Descriptor input_;
  Descriptor its_input_;  // kept, so that a write after its end raises no SIGPIPE
  Descriptor output_;
  Descriptor errors_;
  Exit exit_;
  bool reaped_ = false;
};

// Runs a program to its end. Throws Error, with the last line of its errors, unless it succeeds.
std::string output_of(const std::vector<std::string>& arguments, Seconds timeout,
                      std::string_view input = {});

}  // namespace baton
