#include "planner/retirement.hpp"

#include <algorithm>

#include "planner/objective.hpp"
#include "planner/pins.hpp"

namespace baton {
namespace {

std::vector<const Stage*> stages_and_standbys(const Plan& plan) {
  std::vector<const Stage*> all;
  all.reserve(plan.stages.size() + plan.standbys.size());
  for (const Stage& stage : plan.stages) all.push_back(&stage);
  for (const Standby& standby : plan.standbys) all.push_back(&standby.stage);
  return all;
}

BytesToLoad bytes_to_load(const Plan& before, const ModelCost& model, std::size_t nodes) {
  std::vector<LayerRange> held(nodes);
  for (const Stage* stage : stages_and_standbys(before)) held[stage->node] = stage->layers;
  return [held, &model](std::size_t node, LayerRange layers) {
    const auto bytes = [&](LayerRange range) {
      return range.empty() ? 0 : model.weight_bytes(range) - model.shared_bytes;
    };
    return bytes(layers) -
           bytes({std::max(layers.begin, held[node].begin), std::min(layers.end, held[node].end)});
  };
}

std::vector<Move> moves_between(const Plan& before, const Plan& after, const BytesToLoad& load) {
  std::vector<Move> moves;
  const std::vector<const Stage*> earlier = stages_and_standbys(before);
  for (const Stage* stage : stages_and_standbys(after)) {
    const auto own = std::ranges::find(earlier, stage->node, &Stage::node);
    const LayerRange held = own != earlier.end() ? (*own)->layers : LayerRange{};
    Bytes left =
        load(stage->node, stage->layers);  // less than its parts, if they share a tied table
    for (const Stage& source : before.stages) {
      const int begin = std::max(stage->layers.begin, source.layers.begin);
      const int end = std::min(stage->layers.end, source.layers.end);
      for (const LayerRange missing : {LayerRange{begin, std::min(end, held.begin)},
                                       LayerRange{std::max(begin, held.end), end}}) {
        if (missing.empty()) continue;
        moves.push_back(
            {stage->address, source.address, missing, std::min(left, load(stage->node, missing))});
        left -= moves.back().bytes;
      }
    }
  }
  return moves;
}

// The plan with a standby in its stage's place, unless that leaves a hop with no link.
std::optional<Retirement> promoted(Retirement retirement, const Standby& standby,
                                   const Links& links, const Workload& workload) {
  Stage& stage = *std::ranges::find(retirement.plan.stages, standby.backs, &Stage::address);
  drain(retirement.cluster, stage.node, standby.stage.node);
  retirement.promoted = standby.stage.address;
  stage = standby.stage;
  std::erase_if(retirement.plan.standbys,
                [&](const Standby& other) { return other.stage.node == stage.node; });
  for (Standby& other : retirement.plan.standbys) {
    if (other.backs == retirement.retired) other.backs = stage.address;
  }
  total_up(retirement.plan, links, workload);
  if (retirement.plan.seconds_per_token == impossible) return std::nullopt;
  return retirement;
}

// Pins were written for the whole cluster. They go if the rest could not cover the model with them.
bool release_pins_if_needed(Cluster& cluster, int layer_count) {
  if (unpinned_layers(cluster, layer_count).size() <= free_node_count(cluster)) return false;
  for (Node& node : cluster.nodes) node.layers.reset();
  if (cluster.policy == Policy::manual) cluster.policy = Policy::automatic;
  return true;
}

void list_as_retired(Plan& plan, const Address& address) {
  std::erase_if(plan.standbys, [&](const Standby& one) { return one.stage.address == address; });
  std::erase_if(plan.unused, [&](const UnusedNode& one) { return one.address == address; });
  plan.unused.push_back({address, "retired"});
}

}  // namespace

Cluster without_node(Cluster cluster, std::size_t node, int layer_count) {
  cluster.nodes.at(node).role = NodeRole::draining;
  cluster = with_standbys_promoted(std::move(cluster));
  release_pins_if_needed(cluster, layer_count);
  return cluster;
}

std::variant<Retirement, NoFit> retire(const Cluster& cluster, std::span<const NodeCaps> caps,
                                       const ModelCost& model, const Workload& workload,
                                       const Plan& before, const Address& address) {
  const std::size_t node = cluster.index_of(address);
  Retirement result{.retired = address, .plan = before, .cluster = with_standbys_promoted(cluster)};
  const Workload running = batched(workload, before.decode_batch);
  std::optional<Retirement> relieved;
  for (const Standby& standby : before.standbys) {
    if (relieved || standby.backs != address) continue;
    relieved = promoted(result, standby, Links(cluster, caps, model, running), running);
  }

  if (std::ranges::count(before.stages, address, &Stage::address) == 0) {
    drain(result.cluster, node, std::nullopt);
  } else if (relieved) {
    result = std::move(*relieved);
  } else {
    drain(result.cluster, node, std::nullopt);
    const bool released = release_pins_if_needed(result.cluster, model.layer_count());
    const BytesToLoad load = bytes_to_load(before, model, caps.size());
    auto after = replan(result.cluster, caps, model, workload, load);
    if (auto* no_fit = std::get_if<NoFit>(&after)) {
      no_fit->message = fmt::format("without {}, {}", address.text(), no_fit->message);
      return std::move(*no_fit);
    }
    result.plan = std::get<Plan>(std::move(after));
    result.moves = moves_between(before, result.plan, load);
    if (released) {
      result.plan.notes.emplace_back("the nodes' `layers` are set aside, as they now leave a gap");
    }
  }
  list_as_retired(result.plan, address);
  return result;
}

}  // namespace baton
