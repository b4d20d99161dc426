#include <doctest/doctest.h>

#include "runtime/pipeline/deployment.hpp"
#include "tests/pipeline/sharing.hpp"

namespace baton::testing {
namespace {

// Nodes 0 and 1 decode. Node 2 is cut otherwise, and only its worker says that it prefills.
struct Pools {
  Pools() {
    local.cluster.nodes[0].layers = {0, 2};
    local.cluster.nodes[1].layers = {2, 6};
    local.cluster.nodes.push_back({start_prefill({"127.0.0.1"})});
    deployment.emplace(local.network, local.cluster, Divisible::file().source,
                       Divisible::workload(), FleetOptions{},
                       ClusterProbeOptions{.duration = Seconds(0.01)});
  }

  Address start_prefill(const Address& address) {
    return local.workers
        .emplace_back(local.network, address, WorkerOptions{.threads = 1, .phase = Phase::prefill})
        .address();
  }

  Pipeline& pipeline() { return deployment->pipeline(); }

  // Checks the reply, and gives how much of the prompt came from the pool.
  std::uint64_t pooled_of(const Request& request, const std::function<void()>& once_begun = [] {}) {
    const std::uint64_t before = pipeline().scheduler().counts().pooled_tokens;
    pipeline().scheduler().submit(request);
    std::vector<Token> reply;
    if (const auto event = pipeline().poll()) reply.push_back(*std::get<Generated>(*event).token);
    once_begun();
    while (const auto event = pipeline().next())
      reply.push_back(*std::get<Generated>(*event).token);
    CHECK(reply == Divisible::reply(request));
    return pipeline().scheduler().counts().pooled_tokens - before;
  }

  LocalCluster local{2};
  std::optional<Deployment> deployment;
};

}  // namespace

TEST_CASE(
    "long prompts go through the prefill pool beside running replies, and short ones do not") {
  Pools pools;
  CHECK(pools.pooled_of(Divisible::request(4)) == 0);

  std::map<RequestId, Request> requests;
  for (unsigned seed = 1; seed <= 7; ++seed) {
    const Request request = Divisible::request(seed % 2 == 0 ? 5 : 250, seed);
    requests[pools.pipeline().scheduler().submit(request)] = request;
  }
  std::map<RequestId, std::vector<Token>> replies;
  while (const auto event = pools.pipeline().next())
    replies[std::get<Generated>(*event).request].push_back(*std::get<Generated>(*event).token);
  for (const auto& [id, request] : requests) CHECK(replies[id] == Divisible::reply(request));
  CHECK(pools.pipeline().scheduler().counts().pooled_tokens == 4 * 249);
}

TEST_CASE(
    "the decode pool does both while the prefill pool is lost, even in the middle of a prompt") {
  Pools pools;
  CHECK(pools.pooled_of(Divisible::request(256, 1), [&] { pools.local.stop(2); }) < 256);
  CHECK(pools.pooled_of(Divisible::request(200, 2)) == 0);

  pools.start_prefill(pools.local.cluster.nodes[2].address);
  const Recovery& recovery = pools.pipeline().recovery();
  for (const Instant deadline = after(Seconds(60));
       recovery.plan().prefill.stages.empty() || recovery.has_spares_loading();
       pools.pipeline().poll())
    REQUIRE(Clock::now() < deadline);
  CHECK(pools.pooled_of(Divisible::request(200, 3)) == 199);
}

TEST_CASE("the prefill pool does both once the decode pool is lost") {
  Pools pools;
  const Request request = Divisible::request(200);
  const auto lose_both = [&] {
    pools.local.stop(0);
    pools.local.stop(1);
  };
  CHECK(disturbed_reply(pools.pipeline(), request, 10, lose_both) == Divisible::reply(request));
  CHECK(pools.deployment->plan().stages.at(0).node == 2);
  CHECK(pools.pipeline().scheduler().counts().recomputed_tokens < 20);  // it still had the prompt
}

}  // namespace baton::testing
