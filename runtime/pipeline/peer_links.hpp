#pragma once

#include <future>
#include <list>
#include <map>

#include "runtime/pipeline/stage_host.hpp"
#include "transport/process_group.hpp"

namespace baton {

// A worker's connections to other workers. It is used on the host's thread, and tells the host of
// each event through `post`, which any thread may call.
class PeerLinks {
 public:
  using Post = std::function<void(std::function<void(StageHost&)>)>;

  PeerLinks(Network& network, Listener& listener, Post post)
      : network_(network), listener_(listener), post_(std::move(post)) {}
  ~PeerLinks();

  // `claim_ended` frees the host's thread if it is waiting for a group.
  void open(const Connect& order, const Claim& claim, const std::stop_token& claim_ended);
  Partners partners(Ticket link);
  void send(Ticket link, Frame frame);
  void close(Ticket link);

 private:
  struct End {
    std::stop_source closed;
    std::optional<Connection> connection;  // never, for a link to this worker itself
    std::shared_ptr<ProcessGroup> group;   // instead
    std::optional<std::stop_callback<std::function<void()>>> on_claim_ended;
  };

  using Attach = std::function<void(End&)>;

  Attach reach(const Connect& order, const Claim& claim, const std::stop_token& closed);
  Attach join(const Connect& order, const Claim& claim, const std::stop_token& closed);
  void deliver(Ticket link, Arrival arrival);

  Network& network_;
  Listener& listener_;
  Post post_;
  std::map<Ticket, End> ends_;
  std::list<std::future<void>> openers_;
};

}  // namespace baton
