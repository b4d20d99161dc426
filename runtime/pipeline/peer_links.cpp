#include "runtime/pipeline/peer_links.hpp"

namespace baton {

PeerLinks::~PeerLinks() {
  while (!ends_.empty()) close(ends_.begin()->first);
}

Connection PeerLinks::reach(const Connect& order, const Claim& claim,
                            const std::stop_token& closed) {
  const std::string label = fmt::format("{:x}/{}", claim.coordinator, order.link);
  if (order.end == Connect::End::dials) return network_.dial(order.peer, label, closed).get();
  // Longer than a dial may take, so that the caller, who knows why it failed, reports first.
  const Seconds patience = 2 * network_.timeout();
  std::optional<Connection> call = listener_.claim(label, patience, closed);
  if (!call) throw LinkError(order.peer.text(), "no call within " + format_duration(patience));
  return std::move(*call);
}

void PeerLinks::deliver(Ticket link, Arrival arrival) {
  post_([link, arrival = std::move(arrival)](StageHost& host) {
    const auto* frame = std::get_if<Frame>(&arrival);
    frame != nullptr ? host.on_link_frame(link, *frame)
                     : host.on_link_lost(link, std::get<LinkError>(arrival).cause());
  });
}

void PeerLinks::open(const Connect& order, const Claim& claim) {
  const Ticket link = order.link;
  const std::stop_token closed = ends_[link].closed.get_token();
  if (order.end == Connect::End::both)
    return post_([link](StageHost& host) { host.on_link_up(link); });

  openers_.remove_if(
      [](const auto& opener) { return opener.wait_for(Seconds(0)) == std::future_status::ready; });
  openers_.push_back(std::async(std::launch::async, [=, this] {
    try {
      const auto connection = std::make_shared<Connection>(reach(order, claim, closed));
      connection->set_timeout(Seconds(claim.timeout_seconds));
      post_([=, this](StageHost& host) {
        if (closed.stop_requested()) return;
        ends_.at(link)
            .connection.emplace(std::move(*connection))
            .subscribe(std::bind_front(&PeerLinks::deliver, this, link));
        host.on_link_up(link);
      });
    } catch (const LinkError& error) {
      post_([=](StageHost& host) {
        if (!closed.stop_requested()) host.on_link_lost(link, error.cause());
      });
    }
  }));
}

void PeerLinks::send(Ticket link, Frame frame) try {
  std::optional<Connection>& connection = ends_.at(link).connection;
  connection ? connection->send(frame) : deliver(link, std::move(frame));
} catch (const LinkError& error) {
  deliver(link, error);
}

void PeerLinks::close(Ticket link) { ends_.extract(link).mapped().closed.request_stop(); }

}  // namespace baton
