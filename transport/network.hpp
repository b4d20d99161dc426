#pragma once

#include <future>
#include <memory>
#include <stop_token>
#include <string>

#include "base/address.hpp"
#include "transport/channel.hpp"
#include "transport/cluster_key.hpp"
#include "transport/connection.hpp"

namespace baton {

class DeviceLibrary;

struct NetworkOptions {
  // How long connecting may take, and how long a connected peer may stay silent.
  Seconds timeout{5};

  // The version this side announces. Only a test of the other side would change it.
  std::uint16_t announced_version = protocol_version;

  // Lets process groups work on GPUs' memory; see nccl_library().
  std::shared_ptr<const DeviceLibrary> device_library;
};

struct Reactor;

// Owns the thread that does all of a process's socket work, and nothing else. It must outlive
// its connections and listeners.
class Network {
 public:
  explicit Network(const ClusterKey& key, NetworkOptions options = {});
  Network(const Network&) = delete;
  Network& operator=(const Network&) = delete;
  ~Network();

  // Connects, proves the key both ways and compares versions. The future is ready within the
  // timeout, and throws LinkError. A labelled connection waits at the other side for
  // Listener::claim(). A stop fails a call that is still being made.
  std::future<Connection> dial(const Address& address, std::string label = {},
                               std::stop_token stop = {});

  // Likewise, for Listener::claim_channel().
  std::future<Channel> dial_channel(const Address& address, std::string label,
                                    std::stop_token stop = {});

  // Whether a baton listens there, found without sending it a byte: a printer, which may have the
  // same port, would print a handshake. False after `patience`.
  std::future<bool> knock(const Address& address, Seconds patience);

  Seconds timeout() const;
  const DeviceLibrary* device_library() const;

 private:
  friend class Listener;

  std::unique_ptr<Reactor> reactor_;
};

}  // namespace baton
