// Probes three loopback workers, plans, retires a node, and pipelines blocks of our own over them.

#include <iostream>
#include <list>

#include "planner/fitted.hpp"
#include "planner/report.hpp"
#include "runtime/model/seeded_model.hpp"
#include "runtime/pipeline/cluster_probe.hpp"
#include "runtime/pipeline/pipeline.hpp"
#include "runtime/pipeline/worker.hpp"

using namespace baton;

// A toy: layer n turns x into 3x + n, modulo 97, and the head votes for the token x.
class ToyBlock : public BlockRunner {
 public:
  explicit ToyBlock(BlockSpec spec) : spec_(std::move(spec)) {}

  std::span<const float> forward(const Batch& batch, std::span<const float> hidden) override {
    result_.clear();
    std::size_t row = 0;
    for (const Run& run : batch.runs) {
      for (int left = run.count; left > 0; --left, ++row) {
        int x = embeds(spec_.role) ? batch.tokens[row] : static_cast<int>(hidden[row]);
        for (int n = spec_.layers.begin; n < spec_.layers.end; ++n) x = (3 * x + n) % 97;
        if (!samples(spec_.role)) {
          result_.push_back(static_cast<float>(x));
        } else if (left <= run.outputs) {
          for (int token = 0; token < 97; ++token) result_.push_back(token == x ? 1 : 0);
        }
      }
    }
    return result_;
  }

 private:
  BlockSpec spec_;
  std::vector<float> result_;
};

int main() try {
  Network network(ClusterKey::generate());
  const WorkerOptions toy{
      .make_block = [](auto& spec) { return std::make_unique<ToyBlock>(spec); }};
  std::list<Worker> workers;
  Cluster cluster{.policy = Policy::ram_balanced};
  for (int i = 0; i < 3; ++i) {
    cluster.nodes.push_back({workers.emplace_back(network, Address{"127.0.0.1"}, toy).address()});
  }
  Fleet fleet(network, cluster);
  const std::vector<NodeCaps> caps = ClusterProbe(fleet, {.duration = Seconds(0.2)}).measure();

  // The planner prices layers from a tensor index. Any index with as many layers will do.
  const ModelCost model = price_model(SeededModel{.layers = 10}.index(), cluster);
  const Workload workload;
  Cluster with_standby = cluster;
  with_standby.nodes[2].role = NodeRole::standby;
  with_standby.nodes[2].standby_for = cluster.nodes[1].address;
  const Plan before = fitted(plan(with_standby, caps, model, workload));
  const auto after = retire(with_standby, caps, model, workload, before, cluster.nodes[1].address);
  std::cout << retirement_report(before, fitted(after)) << '\n';

  Pipeline pipeline(fleet, fitted(plan(cluster, caps, model, workload)), workload);
  ToyBlock whole({.layers = {0, 10}});
  Token previous = 5;
  for (const Token token : pipeline.generate({.prompt = {previous}, .max_tokens = 8})) {
    const Token expected = sample(whole.forward({{{0, 0, 1, 1}}, {previous}}, {}), {}, 0);
    std::cout << "three ranks: " << token << ", one block: " << expected << '\n';
    if (token != expected) return 1;
    previous = token;
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
