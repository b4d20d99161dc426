#pragma once

#include <string_view>

#include "base/error.hpp"

namespace baton {

// A peer was lost, refused us or broke the protocol. The message starts with its address.
class LinkError : public Error {
 public:
  LinkError(std::string_view peer, std::string_view cause) : Error("{}: {}", peer, cause) {}
};

// The host answered, and nothing listens on that port.
class NobodyListens : public LinkError {
 public:
  using LinkError::LinkError;
};

}  // namespace baton
