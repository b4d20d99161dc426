#pragma once

#include <functional>
#include <map>
#include <span>
#include <vector>

#include "planner/group_model.hpp"
#include "planner/links.hpp"
#include "planner/plan.hpp"
#include "planner/route_search.hpp"
#include "planner/stage_model.hpp"

namespace baton {

enum class Pins { kept, set_aside };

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

  std::map<std::size_t, GroupModel> groups;  // by leader, which is the candidate for all

  bool needs_stage(std::size_t node) const {
    return cluster.nodes[node].layers || !backed_by[node].empty() || groups.contains(node);
  }

  // These three take a candidate, and speak for its group and the standbys that name any of them.
  std::optional<Fit> fit(std::size_t node, LayerRange layers) const;
  std::vector<Need> needs(std::size_t node, LayerRange layers) const;
  // Empty if they cannot hold the layers. Leaves the rank to the caller.
  std::vector<Stage> stages_on(std::size_t node, LayerRange layers) const;

  // A problem over `candidates` that honours pins and gives each backed node a stage. `score` is
  // asked for ever longer ranges from each layer, until it says that one is impossible.
  using ScoreRange = std::function<Score(std::size_t node, LayerRange)>;
  RouteProblem problem(const ScoreRange& score) const {
    return problem(score, candidates, Pins::kept);
  }
  RouteProblem problem(const ScoreRange& score, std::span<const std::size_t> nodes,
                       Pins pins) const;

  // How the node would hold what another does, if it can.
  std::optional<Stage> mirror_on(std::size_t node, const Stage& stage) const;
};

// The decode steps in which every stream gains one token.
inline int steps_a_round(const Workload& workload) {
  return (workload.streams + workload.decode_batch - 1) / workload.decode_batch;
}

// Sets a plan's ranks, times and bottleneck from its stages and the links between them.
void total_up(Plan& plan, const Links& links, const Workload& workload);

}  // namespace baton
