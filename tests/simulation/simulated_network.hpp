#pragma once

// A clock, a source of chance and TCP, all following from one seed.

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <random>
#include <set>

#include "transport/connection.hpp"

namespace baton::testing {

class World {
 public:
  explicit World(std::uint64_t seed) : random_(seed) {}

  Instant now() const { return now_; }
  void later(Seconds wait, std::function<void()> event);

  // Stops early once `until` holds, and says whether it does.
  bool run_for(Seconds span, const std::function<bool()>& until = [] { return false; });

  int pick(int least, int most) { return least + static_cast<int>(random_() % (most - least + 1)); }
  bool chance(double of) { return pick(0, 9999) < of * 10000; }
  Seconds time_between(double least, double most) {
    return Seconds(least + (most - least) * pick(0, 9999) / 9999);
  }

  std::function<void(std::string_view)> trace;  // may be empty

 private:
  std::mt19937_64 random_;
  Instant now_{std::chrono::hours(24)};
  std::multimap<Instant, std::function<void()>> events_;
};

using Host = std::size_t;

// One end of a connection. Frames arrive late, or stop arriving, but never out of order.
struct Socket {
  Host host = 0;
  std::weak_ptr<Socket> peer;
  Host peer_host = 0;
  bool open = true;
  int silent_ticks = 0;
  std::function<void(Arrival)> handler;  // arrivals wait until there is one
  std::deque<std::pair<Instant, Arrival>> on_the_way;
};
using SocketPtr = std::shared_ptr<Socket>;

class SimulatedNetwork {
 public:
  static constexpr Seconds timeout{5};

  SimulatedNetwork(World& world, std::size_t hosts);

  // A host without a listener refuses calls.
  using Accept = std::function<void(const std::string& label, SocketPtr)>;
  void listen(Host host, Accept accept) { hosts_[host].accept = std::move(accept); }

  // `answered` gets null if the call fails. It is not called if the caller has crashed since.
  void dial(Host from, Host to, const std::string& label,
            const std::function<void(SocketPtr)>& answered);
  void subscribe(const SocketPtr& socket, std::function<void(Arrival)> handler);
  void send(const Socket& from, Arrival arrival);
  void close(Socket& socket);

  // What the host had yet to send is lost. Its peers hear of it only if `cleanly`.
  void crash(Host host, bool cleanly);
  void freeze(Host host, Seconds span);
  void partition(Host a, Host b, Seconds span);
  void reset(Host a, Host b);
  void heal();

  bool is_frozen(Host host) const { return world_.now() < hosts_[host].frozen_until; }

 private:
  struct Machine {
    Accept accept;
    Instant frozen_until;
    int crashes = 0;
  };

  Instant from_now(Seconds span) const;
  bool carries(Host a, Host b) const;
  void deliver(const SocketPtr& socket);
  void fail(Socket& socket, const char* cause);
  void tick();

  World& world_;
  Seconds most_delay_;
  std::vector<Machine> hosts_;
  std::map<std::pair<Host, Host>, Instant> partitioned_until_;
  std::vector<SocketPtr> sockets_;
};

}  // namespace baton::testing
