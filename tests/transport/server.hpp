#pragma once

#include "base/blocking_queue.hpp"
#include "transport/listener.hpp"

namespace baton::testing {

inline constexpr Seconds patience{20};

// A listener that keeps what comes to it.
struct Server {
  explicit Server(const ClusterKey& key, NetworkOptions options = {},
                  const char* address = "127.0.0.1:0")
      : network(key, std::move(options)),
        listener(network, Address::parse_listen(address),
                 {[this](Connection client) { clients.push(std::move(client)); },
                  [this](const LinkError& error) { refusals.push(error.what()); }}) {}

  Connection next_client() { return clients.pop(after(patience)).value(); }
  std::string next_refusal() { return refusals.pop(after(patience)).value(); }

  Network network;
  BlockingQueue<Connection> clients;
  BlockingQueue<std::string> refusals;
  Listener listener;
};

}  // namespace baton::testing
