#pragma once

#include <list>

#include "planner/cluster.hpp"
#include "planner/plan.hpp"
#include "runtime/model/seeded_model.hpp"
#include "runtime/pipeline/worker.hpp"

namespace baton::testing {

// Workers in this process, reached over loopback.
struct LocalCluster {
  explicit LocalCluster(int size, WorkerOptions options = {}, NetworkOptions timing = {})
      : network(ClusterKey::generate(), timing) {
    options.threads = 1;
    for (int i = 0; i < size; ++i) {
      cluster.nodes.push_back(
          {workers.emplace_back(network, Address{"127.0.0.1"}, options).address()});
    }
  }

  Plan even_plan(int world_size) const {
    Plan plan;
    for (int block = 0; block < world_size; ++block) {
      const int rank = rank_of_block(block, world_size);
      plan.stages.push_back({static_cast<std::size_t>(block), cluster.nodes[block].address, rank,
                             even_share(SeededModel().layers, rank, world_size)});
    }
    return plan;
  }

  std::string name(int node) const { return cluster.nodes[node].address.text(); }

  Network network;
  std::list<Worker> workers;
  Cluster cluster;
};

}  // namespace baton::testing
