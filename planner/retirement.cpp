#include "planner/retirement.hpp"

#include <algorithm>

#include "planner/objective.hpp"
#include "planner/pins.hpp"
#include "planner/pools.hpp"
#include "planner/relief.hpp"

namespace baton {
namespace {

std::vector<const Stage*> stages_and_standbys(const Plan& plan) {
  std::vector<const Stage*> all;
  all.reserve(plan.stages.size() + plan.standbys.size());
  for (const Stage& stage : plan.stages) all.push_back(&stage);
  for (const Stage& stage : plan.prefill.stages) all.push_back(&stage);
  for (const Standby& standby : plan.standbys) all.push_back(&standby.stage);
  return all;
}

// The layers of `stage` whose weights its node has already.
LayerRange held_before(const Plan& before, const Stage& stage) {
  for (const Stage* earlier : stages_and_standbys(before)) {
    if (earlier->node == stage.node && earlier->share == stage.share) return earlier->layers;
  }
  return {};
}

Bytes bytes_beyond(const ModelCost& model, LayerRange layers, LayerRange held) {
  const auto bytes = [&](LayerRange range) {
    return range.empty() ? 0 : model.weight_bytes(range) - model.shared_bytes;
  };
  return bytes(layers) - bytes(layers.overlap(held));
}

std::vector<Move> moves_between(const Plan& before, const Plan& after, const ModelCost& model) {
  std::vector<Move> moves;
  for (const Stage* stage : stages_and_standbys(after)) {
    const ModelCost share = share_of(model, stage->share);
    const LayerRange held = held_before(before, *stage);
    // Less than its parts, if they share a tied table.
    Bytes left = bytes_beyond(share, stage->layers, held);
    for (const Stage& source : before.stages) {
      const auto [begin, end] = stage->layers.overlap(source.layers);
      for (const LayerRange missing : {LayerRange{begin, std::min(end, held.begin)},
                                       LayerRange{std::max(begin, held.end), end}}) {
        if (missing.empty() || !source.share.leads()) continue;
        moves.push_back({stage->address, source.address, missing,
                         std::min(left, bytes_beyond(share, missing, held))});
        left -= moves.back().bytes;
      }
    }
  }
  return moves;
}

// The plan with a standby in its stage's place, unless that leaves a hop with no link.
std::optional<Retirement> promoted(Retirement retirement, const Standby& standby,
                                   const Links& links, const Workload& workload) {
  drain(retirement.cluster, retirement.cluster.index_of(standby.backs), standby.stage.node);
  retirement.promoted = standby.stage.address;
  promote(retirement.plan, standby.stage.node);
  total_up(retirement.plan, links, workload);
  const auto is_cut_off = [&](const Stage& other) {
    return other.rank == standby.stage.rank && other.node != standby.stage.node &&
           links.link(other.node, standby.stage.node).bytes_per_second == 0;
  };
  if (retirement.plan.seconds_per_token == impossible ||
      std::ranges::any_of(retirement.plan.stages, is_cut_off))
    return std::nullopt;
  return retirement;
}

void release_pins(Cluster& cluster, Phase pool) {
  const std::vector<Phase> pools = pools_of(cluster);
  for (std::size_t node = 0; node < pools.size(); ++node) {
    if (pools[node] == pool) cluster.nodes[node].layers.reset();
  }
  if (cluster.policy == Policy::manual) cluster.policy = Policy::automatic;
}

void list_as_retired(Plan& plan, const Address& address) {
  std::erase_if(plan.standbys, [&](const Standby& one) { return one.stage.address == address; });
  std::erase_if(plan.unused, [&](const UnusedNode& one) { return one.address == address; });
  plan.unused.push_back({address, "retired"});
}

}  // namespace

bool release_pins_if_needed(Cluster& cluster, int layer_count) {
  bool released = false;
  for (const Phase phase : {Phase::prefill, Phase::decode}) {
    const Cluster pool = only_pool(cluster, phase);
    if (!has_active_node(pool) ||
        unpinned_layers(pool, layer_count).size() <= free_node_count(pool))
      continue;
    release_pins(cluster, phase);
    released = true;
  }
  return released;
}

BytesToLoad bytes_to_load(const Plan& before, const ModelCost& model, std::size_t nodes) {
  std::vector<LayerRange> held(nodes);
  for (const Stage* stage : stages_and_standbys(before)) held[stage->node] = stage->layers;
  return [held, &model](std::size_t node, LayerRange layers) {
    return bytes_beyond(model, layers, held[node]);
  };
}

Bytes bytes_to_load(const Plan& before, const ModelCost& model, const Stage& stage) {
  return bytes_beyond(share_of(model, stage.share), stage.layers, held_before(before, stage));
}

std::variant<Plan, NoFit> plan_for_survivors(Cluster& cluster, std::span<const NodeCaps> caps,
                                             const ModelCost& model, const Workload& workload,
                                             const Plan& before) {
  const BytesToLoad load = bytes_to_load(before, model, caps.size());
  const bool released = release_pins_if_needed(cluster, model.layer_count());
  auto outcome = replan(cluster, caps, model, workload, load);
  if (auto* fit = std::get_if<Plan>(&outcome)) {
    if (released)
      fit->notes.emplace_back("the nodes' `layers` are set aside, as they now leave a gap");
    return outcome;
  }
  cluster.policy = Policy::automatic;
  for (Node& node : cluster.nodes) {
    node.layers.reset();
    node.group.clear();
    if (node.role == NodeRole::standby) node.role = NodeRole::active;
    node.standby_for.reset();
  }
  outcome = replan(cluster, caps, model, workload, load);
  if (auto* fit = std::get_if<Plan>(&outcome))
    fit->notes.emplace_back(
        "the nodes' roles, groups and `layers` are set aside, so that the model fits");
  return outcome;
}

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

  if (work_of(before, node) == nullptr) {
    drain(result.cluster, node, std::nullopt);
  } else if (relieved) {
    result = std::move(*relieved);
  } else {
    drain(result.cluster, node, std::nullopt);
    auto after = plan_for_survivors(result.cluster, caps, model, workload, before);
    if (auto* no_fit = std::get_if<NoFit>(&after)) {
      no_fit->message = fmt::format("without {}, {}", address.text(), no_fit->message);
      return std::move(*no_fit);
    }
    result.plan = std::get<Plan>(std::move(after));
    result.moves = moves_between(before, result.plan, model);
  }
  list_as_retired(result.plan, address);
  return result;
}

}  // namespace baton
