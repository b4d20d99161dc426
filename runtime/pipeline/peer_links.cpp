#include "runtime/pipeline/peer_links.hpp"

#include "probe/host.hpp"

namespace baton {
namespace {

std::string label_of(const Connect& order, const Claim& claim) {
  return fmt::format("{:x}/{}", claim.coordinator, order.link);
}

}  // namespace

PeerLinks::~PeerLinks() {
  while (!ends_.empty()) close(ends_.begin()->first);
}

PeerLinks::Attach PeerLinks::reach(const Connect& order, const Claim& claim,
                                   const std::stop_token& closed) {
  // Longer than a dial may take, so that the caller, who knows why it failed, reports first.
  const Seconds patience = 2 * network_.timeout();
  std::optional<Connection> call =
      order.end == Connect::End::dials
          ? network_.dial(order.peer, label_of(order, claim), closed).get()
          : listener_.claim(label_of(order, claim), patience, closed);
  if (!call) throw LinkError(order.peer.text(), "no call within " + format_duration(patience));
  call->set_timeout(Seconds(claim.timeout_seconds));
  return
      [this, link = order.link, made = std::make_shared<Connection>(std::move(*call))](End& end) {
        end.connection.emplace(std::move(*made))
            .subscribe(std::bind_front(&PeerLinks::deliver, this, link));
      };
}

PeerLinks::Attach PeerLinks::join(const Connect& order, const Claim& claim,
                                  const std::stop_token& closed) try {
  GroupSpec spec{label_of(order, claim), order.members, order.rank, Seconds(claim.timeout_seconds)};
  if (order.cuda_device != Connect::no_gpu)
    spec.gpu = {order.cuda_device, machine_identity(), order.nccl_between_machines};
  return [this, link = order.link,
          made = std::make_shared<ProcessGroup>(network_, listener_, spec, closed)](End& end) {
    end.group = made;
    made->subscribe(std::bind_front(&PeerLinks::deliver, this, link));
  };
} catch (const LinkError&) {
  throw;
} catch (const Error& error) {
  throw LinkError("", error.what());
}

Partners PeerLinks::partners(Ticket link) {
  const auto end = ends_.find(link);
  if (end == ends_.end() || !end->second.group) return {};
  return {&end->second.group->host(), end->second.group->device()};
}

void PeerLinks::deliver(Ticket link, Arrival arrival) {
  post_([link, arrival = std::move(arrival)](StageHost& host) {
    const auto* loss = std::get_if<LinkError>(&arrival);
    loss != nullptr ? host.on_link_lost(link, loss->cause(), loss->peer())
                    : host.on_link_frame(link, std::get<Frame>(arrival));
  });
}

void PeerLinks::open(const Connect& order, const Claim& claim, const std::stop_token& claim_ended) {
  const Ticket link = order.link;
  End& end = ends_[link];
  end.on_claim_ended.emplace(claim_ended,
                             [source = end.closed]() mutable { source.request_stop(); });
  const std::stop_token closed = end.closed.get_token();
  if (order.end == Connect::End::both)
    return post_([link](StageHost& host) { host.on_link_up(link); });

  openers_.remove_if(
      [](const auto& opener) { return opener.wait_for(Seconds(0)) == std::future_status::ready; });
  openers_.push_back(std::async(std::launch::async, [=, this] {
    try {
      const Attach attach = order.end == Connect::End::joins ? join(order, claim, closed)
                                                             : reach(order, claim, closed);
      post_([=, this](StageHost& host) {
        if (closed.stop_requested()) return;
        attach(ends_.at(link));
        host.on_link_up(link);
      });
    } catch (const LinkError& error) {
      post_([=](StageHost& host) {
        if (!closed.stop_requested()) host.on_link_lost(link, error.cause(), error.peer());
      });
    }
  }));
}

void PeerLinks::send(Ticket link, Frame frame) try {
  End& end = ends_.at(link);
  if (end.group) return end.group->send_to_others(frame);
  end.connection ? end.connection->send(frame) : deliver(link, std::move(frame));
} catch (const LinkError& error) {
  deliver(link, error);
}

void PeerLinks::close(Ticket link) { ends_.extract(link).mapped().closed.request_stop(); }

}  // namespace baton
