// Times a hop on loopback: blocks that compute nothing pass a token's hidden state down a pipeline.

#include <list>

#include "planner/plan.hpp"
#include "runtime/pipeline/pipeline.hpp"
#include "runtime/pipeline/worker.hpp"

using namespace baton;

namespace {

constexpr int width = 2048;
constexpr int tokens = 4000;

struct IdleBlock : BlockRunner {
  explicit IdleBlock(const BlockSpec& spec) : values(samples(spec.role) ? 1 : width) {}

  std::span<const float> forward(const Batch& /*batch*/,
                                 std::span<const float> /*hidden*/) override {
    return values;
  }

  std::vector<float> values;
};

// Each node has a network thread of its own, as it would in its own process.
Seconds time_per_token(int stages) {
  const auto key = ClusterKey::generate();
  const WorkerOptions idle{
      .make_block = [](auto& spec) { return std::make_unique<IdleBlock>(spec); }};
  std::list<Network> networks;
  std::list<Worker> workers;
  Cluster cluster;
  Plan plan;
  for (int block = 0; block < stages; ++block) {
    const Address address =
        workers.emplace_back(networks.emplace_back(key), Address{"127.0.0.1"}, idle).address();
    plan.stages.push_back(
        {cluster.nodes.size(), address, rank_of_block(block, stages), {block, block + 1}});
    cluster.nodes.push_back({address});
  }
  Fleet fleet(networks.emplace_back(key), cluster);
  Pipeline pipeline(fleet, plan, {});
  const Instant start = Clock::now();
  pipeline.generate({{0}, tokens});
  return (Clock::now() - start) / tokens;
}

}  // namespace

int main() try {
  for (const int stages : {1, 2, 4, 8}) {
    const Seconds token = time_per_token(stages);
    fmt::print("{} stages: {} a token, {} a hop\n", stages, format_duration(token),
               format_duration(token / (stages + 1)));
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
