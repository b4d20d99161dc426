#pragma once

// What the one suite needs of the back end that it is linked with.

#include <doctest/doctest.h>

#include <functional>
#include <future>
#include <list>

#include "tests/transport/server.hpp"
#include "transport/process_group.hpp"

namespace baton::testing {

int most_ranks();
NetworkOptions network_options();
std::optional<GpuOffer> offer_of(int rank);
Collectives& collectives_of(ProcessGroup& group);

// Calls `use` on a copy of the bytes in the back end's memory, and copies the result back.
void in_its_memory(std::span<std::byte> bytes,
                   const std::function<void(std::span<std::byte>)>& use);

struct Ranks {
  int size = 2;
  std::function<void(GroupSpec&)> adjust = [](GroupSpec&) {};
  std::vector<Address> members;

  // Runs `body` once for each rank, each on a thread and a network of its own.
  void run(const std::function<void(ProcessGroup&)>& body) {
    const auto key = ClusterKey::generate();
    std::list<Server> servers;
    members.resize(size);
    for (Address& member : members)
      member = servers.emplace_back(key, network_options()).listener.address();
    std::vector<std::future<void>> ranks;
    for (int rank = 0; Server& server : servers) {
      ranks.push_back(std::async(std::launch::async, [&, own = rank++] {
        GroupSpec spec{.id = "test", .members = members, .rank = own, .gpu = offer_of(own)};
        adjust(spec);
        ProcessGroup group(server.network, server.listener, spec);
        body(group);
      }));
    }
    for (auto& rank : ranks) rank.get();
  }
};

}  // namespace baton::testing
