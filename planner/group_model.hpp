#pragma once

#include <list>

#include "planner/links.hpp"
#include "planner/stage_model.hpp"

namespace baton {

// How a node or a group would hold a range of layers.
struct Fit {
  Timing time;
  double fill = 0;  // of the fullest member, as StageModel::fill()
};

struct Need {
  std::size_t node = 0;
  Demand demand;
};

// What any range of one model costs on nodes that share it. It borrows its arguments.
class GroupModel {
 public:
  // `hosts` and `backed_by`, the standbys that must be able to hold a member's share, are by node.
  GroupModel(std::vector<std::size_t> members, std::span<const Host> hosts,
             std::span<const std::vector<std::size_t>> backed_by, const ModelCost& model,
             const Links& links, const Workload& workload);

  // These two take the fastest shares that fit. If none do, none do for a longer range either.
  std::optional<Fit> fit(LayerRange layers) const;
  std::vector<Stage> describe(LayerRange layers) const;  // with nodes, but no addresses or ranks

  // Of the members and their standbys, for the shares that come closest to fitting.
  std::vector<Need> needs(LayerRange layers) const;

 private:
  struct Holder {
    Holder(std::size_t of_node, const Host& host, const ModelCost& whole, const Share& of_share,
           const Workload& workload)
        : node(of_node),
          share(of_share),
          model(share_of(whole, share)),
          stage(host, model, workload) {}

    std::size_t node;
    Share share;
    ModelCost model;
    StageModel stage;
  };
  struct Division {
    std::list<Holder> members;
    std::list<Holder> standbys;
  };

  std::optional<Fit> fit(const Division& division, LayerRange layers) const;
  std::pair<const Division*, Fit> best(LayerRange layers) const;
  void price_exchanges(std::span<const std::size_t> members, const Links& links);
  Timing exchange(LayerRange layers) const;

  const ModelCost& model_;
  const Workload& workload_;
  std::vector<Host> hosts_;  // the members', as fast as they are when all work at once
  std::list<Division> divisions_;
  Sums<Timing> sums_;
  Timing embedding_sum_;
  Timing relay_;   // of the hidden states that the leader is sent
  Timing logits_;  // on their way to the leader
};

// How many all-reduces a group of this size makes in the layer.
int sums_in(const LayerCost& layer, int members);

// A typical request's time in the host's fastest device, for all layers.
double layers_seconds(const Host& host, const ModelCost& model, const Workload& workload);

}  // namespace baton
