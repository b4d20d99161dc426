#pragma once

#include "base/address.hpp"
#include "base/units.hpp"

namespace baton {

// Greets a ggml RPC server and gives its number of devices, without ggml's client. Throws Error,
// naming the server and the cause, unless it speaks exactly this ggml's protocol in time.
unsigned count_rpc_devices(const Address& server, Seconds timeout);

}  // namespace baton
