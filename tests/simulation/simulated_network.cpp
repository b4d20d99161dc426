#include "tests/simulation/simulated_network.hpp"

namespace baton::testing {
namespace {

constexpr int ticks_per_timeout = 20;

Clock::duration ticks(Seconds span) { return std::chrono::duration_cast<Clock::duration>(span); }

}  // namespace

void World::later(Seconds wait, std::function<void()> event) {
  events_.emplace(now_ + ticks(wait), std::move(event));
}

bool World::run_for(Seconds span, const std::function<bool()>& until) {
  const Instant end = now_ + ticks(span);
  while (!events_.empty() && events_.begin()->first <= end) {
    if (until()) return true;
    auto event = events_.extract(events_.begin());
    now_ = event.key();
    event.mapped()();
  }
  now_ = end;
  return until();
}

SimulatedNetwork::SimulatedNetwork(World& world, std::size_t hosts)
    : world_(world), most_delay_(world.chance(0.7) ? 0.002 : 0.05), hosts_(hosts) {
  tick();
}

Instant SimulatedNetwork::from_now(Seconds span) const { return world_.now() + ticks(span); }

bool SimulatedNetwork::carries(Host a, Host b) const {
  const auto cut = partitioned_until_.find(std::minmax(a, b));
  return cut == partitioned_until_.end() || world_.now() >= cut->second;
}

void SimulatedNetwork::dial(Host from, Host to, const std::string& label,
                            const std::function<void(SocketPtr)>& answered) {
  const auto attempt = [=, this, crashes = hosts_[from].crashes,
                        deadline = from_now(timeout)](const auto& again) -> void {
    if (hosts_[from].crashes != crashes) return;
    const bool is_heard = carries(from, to) && !is_frozen(to);
    if (is_frozen(from) || (!is_heard && world_.now() < deadline))
      return world_.later(Seconds(0.5), [again] { again(again); });
    if (!is_heard || !hosts_[to].accept) return answered(nullptr);
    const auto near = std::make_shared<Socket>(Socket{.host = from, .peer_host = to});
    const auto far = std::make_shared<Socket>(Socket{to, near, from});
    near->peer = far;
    sockets_.insert(sockets_.end(), {near, far});
    hosts_[to].accept(label, far);
    answered(near);
  };
  world_.later(3 * world_.time_between(0, most_delay_.count()), [attempt] { attempt(attempt); });
}

void SimulatedNetwork::subscribe(const SocketPtr& socket, std::function<void(Arrival)> handler) {
  socket->handler = std::move(handler);
  world_.later({}, [=, this] { deliver(socket); });
}

void SimulatedNetwork::send(const Socket& from, Arrival arrival) {
  const SocketPtr to = from.peer.lock();
  if (!from.open || !to) return;
  const Seconds delay = world_.time_between(0, most_delay_.count());
  to->on_the_way.emplace_back(from_now(delay), std::move(arrival));
  world_.later(delay, [=, this] { deliver(to); });
}

void SimulatedNetwork::deliver(const SocketPtr& socket) {
  while (socket->open && socket->handler && !socket->on_the_way.empty() &&
         socket->on_the_way.front().first <= world_.now() && !is_frozen(socket->host) &&
         carries(socket->host, socket->peer_host)) {
    Arrival arrival = std::move(socket->on_the_way.front().second);
    socket->on_the_way.pop_front();
    if (std::holds_alternative<LinkError>(arrival)) return fail(*socket, "the connection was lost");
    const auto handler = socket->handler;  // it may close the socket
    handler(std::move(arrival));
  }
}

void SimulatedNetwork::close(Socket& socket) {
  send(socket, LinkError("peer", "closed"));
  socket.open = false;
  socket.handler = nullptr;
}

void SimulatedNetwork::fail(Socket& socket, const char* cause) {
  const auto handler = socket.handler;
  close(socket);
  handler(LinkError("peer", cause));
}

// As on a real connection, a host that is itself frozen counts no silence.
void SimulatedNetwork::tick() {
  std::erase_if(sockets_, [](const SocketPtr& socket) { return !socket->open; });
  for (const SocketPtr& socket : std::vector(sockets_)) {
    deliver(socket);
    if (!socket->open || is_frozen(socket->host)) continue;
    const SocketPtr peer = socket->peer.lock();
    const bool hears =
        peer && peer->open && !is_frozen(peer->host) && carries(socket->host, peer->host);
    socket->silent_ticks = hears ? 0 : socket->silent_ticks + 1;
    if (socket->silent_ticks < ticks_per_timeout) continue;
    socket->handler ? fail(*socket, "silent") : close(*socket);
  }
  world_.later(timeout / ticks_per_timeout, [this] { tick(); });
}

void SimulatedNetwork::crash(Host host, bool cleanly) {
  hosts_[host] = {.crashes = hosts_[host].crashes + 1};
  for (const SocketPtr& socket : sockets_) {
    if (socket->host != host || !socket->open) continue;
    if (const SocketPtr peer = socket->peer.lock()) {
      for (int lost = world_.pick(0, static_cast<int>(peer->on_the_way.size())); lost > 0; --lost)
        peer->on_the_way.pop_back();
    }
    socket->open = cleanly;
    close(*socket);
  }
}

void SimulatedNetwork::freeze(Host host, Seconds span) {
  hosts_[host].frozen_until = from_now(span);
}

void SimulatedNetwork::partition(Host a, Host b, Seconds span) {
  partitioned_until_[std::minmax(a, b)] = from_now(span);
}

void SimulatedNetwork::reset(Host a, Host b) {
  for (const SocketPtr& socket : sockets_) {
    if (std::minmax(socket->host, socket->peer_host) != std::minmax(a, b)) continue;
    socket->on_the_way.assign(1, {world_.now(), LinkError("peer", "reset")});
    socket->peer.reset();
  }
}

void SimulatedNetwork::heal() {
  partitioned_until_.clear();
  for (Machine& machine : hosts_) machine.frozen_until = {};
}

}  // namespace baton::testing
