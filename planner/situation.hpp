#pragma once

#include <functional>
#include <span>
#include <vector>

#include "planner/links.hpp"
#include "planner/plan.hpp"
#include "planner/route_search.hpp"
#include "planner/stage_model.hpp"

namespace baton {

// Everything placement knows about one model on one cluster. It borrows its arguments.
struct Situation {
  Situation(const Cluster& of_cluster, std::span<const NodeCaps> caps, const ModelCost& of_model,
            const Workload& of_workload);
  Situation(const Situation&) = delete;
  Situation& operator=(const Situation&) = delete;

  const Cluster& cluster;
  const ModelCost& model;
  const Workload& workload;
  Links links;

  // By node.
  std::vector<Host> hosts;
  std::vector<std::optional<StageModel>> stages;    // empty for a draining node
  std::vector<std::vector<std::size_t>> backed_by;  // the standbys that name it

  // The nodes that may get a stage: in the file's order, but pinned ones in layer order.
  std::vector<std::size_t> candidates;

  bool needs_stage(std::size_t node) const {
    return cluster.nodes[node].layers || !backed_by[node].empty();
  }

  // A problem over `candidates` that honours pins and gives each backed node a stage. `score` is
  // asked for ever longer ranges from each layer, until it says that one is impossible.
  RouteProblem problem(const std::function<Score(std::size_t node, LayerRange)>& score) const;
};

// Sets a plan's ranks, and its times from its stages and the links between them.
void total_up(Plan& plan, const Links& links, const Workload& workload);

}  // namespace baton
