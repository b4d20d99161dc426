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
  // `arguments[0]` is the program's path; no shell is involved. Throws Error.
  explicit Subprocess(const std::vector<std::string>& arguments);
  Subprocess(const Subprocess&) = delete;
  Subprocess& operator=(const Subprocess&) = delete;
  ~Subprocess();

  pid_t pid() const { return pid_; }

  // Waits for more of either stream. False once both have ended, or at the deadline.
  bool read_more(Instant deadline);

  // What has been read of its output, and not taken by read_line().
  const std::string& output() const { return exit_.output; }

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
  Descriptor output_;
  Descriptor errors_;
  Exit exit_;
  bool reaped_ = false;
};

}  // namespace baton
