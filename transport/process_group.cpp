#include "transport/process_group.hpp"

#include <cstdlib>

#include "transport/can_call.hpp"

namespace baton {

ProcessGroup::ProcessGroup(Network& network, Listener& listener, GroupSpec spec,
                           const std::stop_token& stop)
    : spec_(std::move(spec)) {
  if (rank() < 0 || rank() >= world_size()) {
    throw InputError("rank {} is not in a group of {}", rank(), world_size());
  }
  const auto label = [&](int caller) { return fmt::format("{}/{}", spec_.id, caller); };
  std::map<int, std::future<Connection>> dialled;
  std::vector<int> callers;
  for (int other = 0; other < world_size(); ++other) {
    const int distance = std::abs(other - rank());
    if (distance == 0 || (spec_.topology == Topology::chain && distance > 1)) continue;
    if (dials(other)) {
      dialled.emplace(other, network.dial(spec_.members[other], label(rank())));
    } else {
      callers.push_back(other);
    }
  }
  for (auto& [other, connection] : dialled) links_.emplace(other, connection.get());

  // Longer than a dial may take, so that the caller, who knows why it failed, reports first.
  const Seconds patience = 2 * network.timeout();
  for (const int other : callers) {
    auto connection = listener.claim(label(other), patience, stop);
    const std::string name = spec_.members[other].text();
    if (!connection) throw LinkError(name, "did not join within " + format_duration(patience));
    connection->name_peer(name);
    links_.emplace(other, std::move(*connection));
  }
  on_stop_.emplace(stop, [this] {
    for (auto& [other, connection] : links_) connection.close();
  });
}

bool ProcessGroup::dials(int other) const {
  const Address& own = spec_.members[rank()];
  const Address& theirs = spec_.members[other];
  return rank() > other ? can_call(own, theirs) : !can_call(theirs, own);
}

Connection& ProcessGroup::link(int other) {
  const auto found = links_.find(other);
  if (found == links_.end()) throw Error("rank {} has no link to rank {}", rank(), other);
  return found->second;
}

void ProcessGroup::send(int to, const Frame& frame) { link(to).send(frame); }

Frame ProcessGroup::receive(int from, Seconds timeout) { return link(from).receive(timeout); }

Frame ProcessGroup::expect(std::uint16_t kind, int from, Seconds timeout) {
  Frame frame = receive(from, timeout);
  if (frame.kind != kind) throw LinkError(link(from).peer(), "is in another group operation");
  return frame;
}

// Both collectives pass from neighbour to neighbour, so they work in either topology.
std::vector<std::byte> ProcessGroup::broadcast(int root, std::vector<std::byte> payload,
                                               Seconds timeout) {
  if (root < 0 || root >= world_size()) throw Error("rank {} is not in the group", root);
  Frame frame{.kind = frame_kind::broadcast, .payload = std::move(payload)};
  if (rank() != root) frame = expect(frame.kind, rank() + (rank() < root ? 1 : -1), timeout);
  if (rank() <= root && rank() > 0) send(rank() - 1, frame);
  if (rank() >= root && rank() + 1 < world_size()) send(rank() + 1, frame);
  return std::move(frame.payload);
}

void ProcessGroup::barrier(Seconds timeout) {
  if (rank() + 1 < world_size()) expect(frame_kind::barrier, rank() + 1, timeout);
  if (rank() > 0) send(rank() - 1, {.kind = frame_kind::barrier});
  broadcast(0, {}, timeout);
}

}  // namespace baton
