#pragma once

#include <map>
#include <string>
#include <vector>

#include "transport/listener.hpp"

namespace baton {

enum class Topology {
  chain,  // only neighbouring ranks are linked, which is all a pipeline needs
  mesh,   // every pair is linked
};

struct GroupSpec {
  std::string id;                // the same on every rank, and never used for another group
  std::vector<Address> members;  // by rank
  int rank = 0;
  Topology topology = Topology::mesh;
};

// Ranks that exchange frames in order. Every rank must call the collective operations in the same
// order. Failures throw LinkError, naming the member's address.
class ProcessGroup {
 public:
  // Returns once this rank's links are up. `listener` is the one that members[rank] leads to.
  // A stop fails every wait, now or later, here and on the linked ranks.
  ProcessGroup(Network& network, Listener& listener, GroupSpec spec,
               const std::stop_token& stop = {});

  int rank() const { return spec_.rank; }
  int world_size() const { return static_cast<int>(spec_.members.size()); }

  // Does not wait for the receiver.
  void send(int to, const Frame& frame);
  Frame receive(int from, Seconds timeout);

  // Every rank returns the root's payload; the others' is ignored.
  std::vector<std::byte> broadcast(int root, std::vector<std::byte> payload, Seconds timeout);

  // Returns once every rank has entered it.
  void barrier(Seconds timeout);

  // The connection to another rank, which the topology must link with this one.
  Connection& link(int other);

 private:
  bool dials(int other) const;
  Frame expect(std::uint16_t kind, int from, Seconds timeout);

  GroupSpec spec_;
  std::map<int, Connection> links_;
  std::optional<std::stop_callback<std::function<void()>>> on_stop_;
};

}  // namespace baton
