#pragma once

#include <variant>
#include <vector>

#include "runtime/pipeline/messages.hpp"
#include "runtime/pipeline/request.hpp"

namespace baton {

struct Send {
  std::size_t node = 0;
  Message message;
  std::uint32_t epoch = 0;
};

// Closes the connection to a node, if there is one. With `call_after`, the node is called from then
// on until it can be claimed again.
struct Drop {
  std::size_t node = 0;
  std::optional<Seconds> call_after;
};

// A line for the user.
struct Note {
  std::string text;
};

// The request ends here, unfinished.
struct Failed {
  RequestId request = 0;
  std::string why;
};

using Action = std::variant<Send, Drop, Note, Generated, LogitsRow, Failed>;

// What the parts of a Coordinator share: the time, and what they want done.
struct Outbox {
  Instant now;
  std::uint32_t epoch = 0;
  std::vector<Action> actions;

  void send(std::size_t node, Message message) {
    actions.emplace_back(Send{node, std::move(message), epoch});
  }

  template <typename... Args>
  void note(fmt::format_string<Args...> format, Args&&... args) {
    actions.emplace_back(Note{fmt::format(format, std::forward<Args>(args)...)});
  }

  Instant in(Seconds wait) const { return now + std::chrono::duration_cast<Clock::duration>(wait); }
};

}  // namespace baton
