#pragma once

#include <functional>
#include <memory>
#include <string>
#include <variant>

#include "transport/frame.hpp"
#include "transport/link_error.hpp"

namespace baton {

class Link;

// A frame, or why no more will come.
using Arrival = std::variant<Frame, LinkError>;

// An authenticated, ordered, two-way stream of frames. Any thread may call any method.
//
// Both ends send ten heartbeats per timeout from their network threads, and an end that hears
// nothing fails the connection after 95% to 100% of it. So no call waits on a dead peer for longer
// than that, and a peer that is only busy is not taken for dead. Time for which this process was
// itself stalled does not count.
class Connection {
 public:
  explicit Connection(std::shared_ptr<Link> link) : link_(std::move(link)) {}
  Connection(Connection&&) noexcept = default;
  Connection& operator=(Connection&&) = delete;
  ~Connection();

  // The address that was dialled, or that the peer called from.
  std::string peer() const;

  // Errors will use this name instead.
  void name_peer(std::string name);

  // Replaces the network's timeout for this connection. A change sends a heartbeat and starts the
  // silence afresh, so the peer has the shorter of the two timeouts in which to do the same.
  // Throws Error unless the timeout is above zero and at most a day.
  void set_timeout(Seconds timeout);

  // Queues the frame and returns, waiting only while a large backlog drains. Throws LinkError if
  // the connection has failed.
  void send(const Frame& frame);

  // Frames that arrived before a failure are still delivered. Throws LinkError after those, or
  // when the timeout passes.
  Frame receive(Seconds timeout);

  // From now on hands every arrival, those already waiting first, to `handler` instead of
  // receive(). The handler runs on the network thread: it must not block or use this connection.
  // It is not called again once close() returns.
  void subscribe(std::function<void(Arrival)> handler);

  // Fails every wait. What is already queued is still sent, if that takes no more than a moment.
  void close();

  bool is_open() const;

 private:
  std::shared_ptr<Link> link_;
};

}  // namespace baton
