#include "transport/process_group.hpp"

#include <atomic>
#include <list>
#include <thread>

#include "tests/support/mentions.hpp"
#include "tests/transport/server.hpp"

namespace baton::testing {
namespace {

// Runs `body` once for each rank, each on a thread and a network of its own.
void on_every_rank(int world_size, Topology topology,
                   const std::function<void(ProcessGroup&, const std::vector<Address>&)>& body) {
  const auto key = ClusterKey::generate();
  std::list<Server> servers;
  std::vector<Address> members(world_size);
  for (Address& member : members) member = servers.emplace_back(key).listener.address();
  std::vector<std::future<void>> ranks;
  for (int rank = 0; Server& server : servers) {
    ranks.push_back(std::async(std::launch::async, [&, own = rank++] {
      ProcessGroup group(server.network, server.listener, {"test", members, own, topology});
      body(group, members);
    }));
  }
  for (auto& rank : ranks) rank.get();
}

}  // namespace

TEST_CASE("in a mesh every rank reaches every other") {
  on_every_rank(4, Topology::mesh, [](ProcessGroup& group, const auto&) {
    for (int step = 1; step < 4; ++step) {
      group.send((group.rank() + step) % 4, {.epoch = static_cast<std::uint32_t>(group.rank())});
    }
    for (int step = 1; step < 4; ++step) {
      const int from = (group.rank() + step) % 4;
      CHECK(group.receive(from, patience).epoch == from);
    }
  });
}

TEST_CASE("a broadcast from any root reaches all, and nobody leaves a barrier early") {
  for (const int world_size : {1, 2, 5}) {
    std::atomic<int> entered = 0;
    on_every_rank(world_size, Topology::chain, [&](ProcessGroup& group, const auto&) {
      for (int root = 0; root < world_size; ++root) {
        const auto own = static_cast<std::byte>(group.rank());
        CHECK(group.broadcast(root, {own}, patience) == std::vector{static_cast<std::byte>(root)});
        if (group.rank() == root) std::this_thread::sleep_for(std::chrono::milliseconds(10));
        ++entered;
        group.barrier(patience);
        CHECK(entered >= (root + 1) * world_size);
      }
    });
  }
}

TEST_CASE("a member that leaves is named by its address") {
  on_every_rank(2, Topology::chain, [](ProcessGroup& group, const auto& members) {
    if (group.rank() == 1) return;
    check_refuses<LinkError>([&] { group.barrier(patience); }, {members[1].text(), "lost"});
  });
}

TEST_CASE("a member that never joins is named by its address") {
  Server server(ClusterKey::generate(), {.timeout = Seconds(0.05)});
  const GroupSpec spec{"test", {server.listener.address(), {"127.0.0.1", 1}}, 0};
  check_refuses<LinkError>([&] { ProcessGroup(server.network, server.listener, spec); },
                           {"127.0.0.1:1", "did not join"});
}

}  // namespace baton::testing
