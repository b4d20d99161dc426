#pragma once

#include <future>
#include <list>
#include <map>

#include "runtime/pipeline/stage_host.hpp"
#include "transport/listener.hpp"

namespace baton {

// A worker's connections to other workers. It is used on the host's thread, and tells the host of
// each event through `post`, which any thread may call.
class PeerLinks {
 public:
  using Post = std::function<void(std::function<void(StageHost&)>)>;

  PeerLinks(Network& network, Listener& listener, Post post)
      : network_(network), listener_(listener), post_(std::move(post)) {}
  ~PeerLinks();

  void open(const Connect& order, const Claim& claim);
  void send(Ticket link, Frame frame);
  void close(Ticket link);

 private:
  struct End {
    std::stop_source closed;
    std::optional<Connection> connection;  // never, for a link to this worker itself
  };

  Connection reach(const Connect& order, const Claim& claim, const std::stop_token& closed);
  void deliver(Ticket link, Arrival arrival);

  Network& network_;
  Listener& listener_;
  Post post_;
  std::map<Ticket, End> ends_;
  std::list<std::future<void>> openers_;
};

}  // namespace baton
