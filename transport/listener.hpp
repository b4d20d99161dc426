#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>

#include "transport/network.hpp"

namespace baton {

// Accepts connections from holders of the cluster key.
class Listener {
 public:
  // Both run on the network thread and must not block. Neither runs once the destructor returns.
  struct Handlers {
    std::function<void(Connection)> on_client;  // dialled without a label
    std::function<void(const LinkError&)> on_refused;
  };

  // Throws Error if the address cannot be bound.
  Listener(Network& network, const Address& address, Handlers handlers = {});
  Listener(const Listener&) = delete;
  Listener& operator=(const Listener&) = delete;
  ~Listener();

  // With the real port, where port 0 was asked for.
  const Address& address() const { return address_; }

  // The connection dialled with `label`, before this call or during it; nothing on a timeout or a
  // stop.
  std::optional<Connection> claim(const std::string& label, Seconds timeout,
                                  const std::stop_token& stop);
  std::optional<Channel> claim_channel(const std::string& label, Seconds timeout,
                                       const std::stop_token& stop);

 private:
  class Acceptor;

  std::shared_ptr<Acceptor> acceptor_;
  Address address_;
};

}  // namespace baton
