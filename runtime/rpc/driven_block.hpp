#pragma once

// Work on ggml RPC servers. ggml's client has no time-outs and aborts when a server is lost, so it
// runs in a child process: `driver` is a command that calls drive_rpc().

#include <memory>

#include "runtime/model/tensor_source.hpp"
#include "runtime/pipeline/messages.hpp"

namespace baton {

std::vector<std::string> rpc_devices_of(const BlockSpec& spec);

// Layers of `source`, whose methods throw Error once a server is lost. After `given_up` they also
// stop waiting for one that hangs.
std::unique_ptr<BlockRunner> driven_block(std::vector<std::string> driver,
                                          std::shared_ptr<const TensorSource> source,
                                          BlockSpec spec, std::stop_token given_up);

// Throws Error, naming the server, if one cannot be used.
std::vector<DeviceCaps> probe_rpc_devices(const std::vector<std::string>& driver,
                                          const Probe& request, const std::stop_token& given_up);

}  // namespace baton
