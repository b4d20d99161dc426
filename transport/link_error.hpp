#pragma once

#include <string_view>

#include "base/error.hpp"

namespace baton {

// A peer was lost, refused us or broke the protocol. The message starts with its address.
class LinkError : public Error {
 public:
  LinkError(std::string_view peer, std::string_view cause)
      : Error("{}: {}", peer, cause), peer_length_(peer.size()) {}

  std::string_view peer() const { return {what(), peer_length_}; }
  std::string_view cause() const { return what() + peer_length_ + 2; }

 private:
  std::size_t peer_length_;
};

// No baton answered a call, as opposed to one that refused it.
class Unreachable : public LinkError {
 public:
  using LinkError::LinkError;
};

// The host answered, and nothing listens on that port.
class NobodyListens : public Unreachable {
 public:
  using Unreachable::Unreachable;
};

}  // namespace baton
