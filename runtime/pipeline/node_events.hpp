#pragma once

// What a coordinator learns of its nodes.

#include "runtime/pipeline/messages.hpp"

namespace baton {

// The node is connected and claimed.
struct Arrived {
  std::size_t node = 0;
  int threads = 1;
  std::optional<NodeCaps> measured;  // if it is new, or not the machine that it was
};

struct Lost {
  std::size_t node = 0;
  std::string cause;
};

struct Received {
  std::size_t node = 0;
  std::uint32_t epoch = 0;
  Message message;
};

using NodeEvent = std::variant<Arrived, Lost, Received>;

}  // namespace baton
