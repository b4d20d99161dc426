#pragma once

#include <list>

#include "planner/cluster.hpp"
#include "planner/plan.hpp"
#include "runtime/model/seeded_model.hpp"
#include "runtime/pipeline/pipeline.hpp"
#include "runtime/pipeline/worker.hpp"

namespace baton::testing {

// Workers in this process, reached over loopback.
struct LocalCluster {
  explicit LocalCluster(int size, WorkerOptions options = {}, NetworkOptions timing = {})
      : network(ClusterKey::generate(), std::move(timing)) {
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

  struct Crew {
    LayerRange layers;
    std::vector<int> weights{1};  // of its members
  };

  // On the nodes from `node` on.
  std::vector<Stage> stages_for(const std::vector<Crew>& crews, std::size_t node = 0) const {
    std::vector<Stage> stages;
    for (auto rank = static_cast<int>(crews.size()); const auto& [layers, weights] : crews) {
      --rank;
      for (Share share{weights}; share.member < share.members(); ++share.member, ++node)
        stages.emplace_back(Stage{node, cluster.nodes.at(node).address, rank, layers}).share =
            share;
    }
    return stages;
  }

  void stop(int node) {
    workers.remove_if(
        [&](const Worker& one) { return one.address() == cluster.nodes[node].address; });
  }
  std::string name(int node) const { return cluster.nodes[node].address.text(); }

  Network network;
  std::list<Worker> workers;
  Cluster cluster;
};

// One row for each token of the prompt.
inline std::vector<float> prompt_logits(Pipeline& pipeline, std::vector<Token> prompt) {
  pipeline.scheduler().submit(
      {.prompt = std::move(prompt), .max_tokens = 0, .wants_prompt_logits = true});
  std::vector<float> all;
  while (const auto event = pipeline.next()) {
    if (const auto* row = std::get_if<LogitsRow>(&*event)) all.append_range(row->values);
  }
  return all;
}

// Calls `disturb` once that many tokens have come.
inline std::vector<Token> disturbed_reply(Pipeline& pipeline, const Request& request,
                                          std::size_t tokens,
                                          const std::function<void()>& disturb) {
  pipeline.scheduler().submit(request);
  std::vector<Token> reply;
  while (const auto event = pipeline.next()) {
    reply.push_back(*std::get<Generated>(*event).token);
    if (reply.size() == tokens) disturb();
  }
  return reply;
}

}  // namespace baton::testing
