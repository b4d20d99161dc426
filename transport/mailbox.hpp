#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <optional>

#include "transport/connection.hpp"

namespace baton {

// The queues between a connection's users and the network thread. Thread-safe; does no I/O.
class Mailbox {
 public:
  explicit Mailbox(std::string peer) : peer_(std::move(peer)) {}

  std::string peer() const;
  void name_peer(std::string name);

  // The users' side; see Connection.
  void post(std::vector<std::byte> encoded);
  Frame receive(Seconds timeout);
  void subscribe(std::function<void(Arrival)> handler);
  void close();
  bool is_open() const;

  // The network's side.
  std::optional<std::vector<std::byte>> next_to_send();
  void deliver(Frame frame);  // throws Error if too much is left unread
  void fail(std::string_view cause);

 private:
  mutable std::mutex mutex_;
  std::string peer_;
  std::condition_variable arrived_;
  std::condition_variable drained_;
  std::deque<std::vector<std::byte>> outgoing_;
  std::deque<Frame> incoming_;
  Bytes outgoing_bytes_ = 0;
  Bytes incoming_bytes_ = 0;
  std::function<void(Arrival)> handler_;
  std::optional<std::string> failure_;
};

}  // namespace baton
