#pragma once

#include "base/address.hpp"

namespace baton {

// Other machines cannot reach a loopback address. Where this is false the other end makes the call,
// whichever way the data goes.
inline bool can_call(const Address& from, const Address& to) {
  return from.is_loopback() || !to.is_loopback();
}

}  // namespace baton
