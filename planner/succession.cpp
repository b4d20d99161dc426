#include "planner/succession.hpp"

#include <algorithm>

#include "planner/device_choice.hpp"
#include "planner/pools.hpp"
#include "planner/retirement.hpp"
#include "planner/standbys.hpp"

namespace baton {
namespace {

// Predictions are good to about a tenth, so a smaller gain may be none.
constexpr double least_gain = 0.15;
constexpr double repayment_seconds = 600;
constexpr double unknown_disk_bytes_per_second = 100e6;

void set_link(std::vector<NodeCaps>& caps, std::size_t from, std::size_t to,
              const std::optional<LinkCaps>& link) {
  caps[from].links.resize(caps.size());
  caps[from].links[to] = link;
}

std::vector<NodeCaps> with_cuts(std::vector<NodeCaps> caps, const Availability& available) {
  for (const auto& [a, b] : available.cut) {
    set_link(caps, a, b, LinkCaps{});
    set_link(caps, b, a, LinkCaps{});
  }
  return caps;
}

// Lower is better.
double cost_of(const Plan& plan, Objective objective) {
  if (objective == Objective::latency) return plan.seconds_per_token;
  if (objective == Objective::throughput) return 1 / plan.tokens_per_second;
  double fullest = 0;
  for (const Stage& stage : plan.stages) {
    fullest = std::max(fullest, 1.0 * stage.resident_bytes / stage.budget_bytes);
  }
  return fullest;
}

// How well the plan keeps to the file: first to its pools, and then to its groups and pins.
std::pair<bool, int> wishes_met(const Cluster& cluster, const Plan& plan) {
  const std::vector<Phase> pools = pools_of(cluster);
  std::pair met{true, 0};
  for (std::size_t node = 0; node < pools.size(); ++node) {
    const Node& settings = cluster.nodes[node];
    const Stage* stage = stage_of(plan, node);
    if (pools[node] == Phase::prefill) {
      met.first &= stage == nullptr;
    } else if (settings.layers) {
      met.second += std::ranges::contains(plan.stages, *settings.layers, &Stage::layers) ? 1 : 0;
    }
  }
  for (const std::span<const Stage> crew : crews_of(plan.stages)) {
    const auto is_named = [&](const Stage& one) { return !cluster.nodes[one.node].group.empty(); };
    if (crew.size() > 1 && std::ranges::any_of(crew, is_named))
      met.second += static_cast<int>(crew.size());
  }
  return met;
}

}  // namespace

std::variant<Plan, NoFit> Succession::replan(const Plan& before,
                                             const Availability& available) const {
  Cluster rest = cluster;
  bool short_handed = false;
  for (std::size_t node = 0; node < rest.nodes.size(); ++node) {
    if (available.usable[node]) continue;
    short_handed |= rest.nodes[node].role == NodeRole::active;
    rest.nodes[node].role = NodeRole::draining;
  }
  for (const Stage& stage : before.stages) {
    Node& node = rest.nodes[stage.node];
    const bool stands_in = short_handed && node.role == NodeRole::standby && !node.standby_for;
    if (!stands_in) continue;
    node.role = NodeRole::active;
    // It stays in the decode pool. Only where another is marked so would no phase mean prefill.
    const bool marks_decode = std::ranges::contains(cluster.nodes, Phase::decode, &Node::phase);
    node.phase = marks_decode ? Phase::decode : Phase::unset;
  }
  rest = with_standbys_promoted(std::move(rest));
  return plan_for_survivors(rest, with_cuts(caps, available), model, workload, before);
}

std::optional<Plan> Succession::improvement(const Plan& now, const Availability& available) const {
  auto outcome = replan(now, available);
  auto* best = std::get_if<Plan>(&outcome);
  if (best == nullptr) return std::nullopt;
  if (const auto order = wishes_met(cluster, *best) <=> wishes_met(cluster, now);
      std::is_neq(order))
    return std::is_gt(order) ? std::optional(std::move(*best)) : std::nullopt;

  const Objective objective = objective_of(cluster, workload);
  const double gain = 1 - cost_of(*best, objective) / cost_of(now, objective);
  double load_seconds = 0;
  for (const Stage& stage : best->stages) {
    const double measured = caps[stage.node].disk_bytes_per_second;
    double rate = measured > 0 ? measured : unknown_disk_bytes_per_second;
    double fastest_link = 0;
    for (const auto& link : caps[stage.node].links)
      fastest_link = std::max(fastest_link, link.value_or(LinkCaps{}).bytes_per_second);
    if (caps[stage.node].is_sent_weights && fastest_link > 0) rate = std::min(rate, fastest_link);
    load_seconds = std::max(load_seconds, bytes_to_load(now, model, stage) / rate);
  }
  if (gain < least_gain || gain * repayment_seconds < load_seconds) return std::nullopt;
  return std::move(*best);
}

bool Succession::seat(Plan& plan, std::size_t node, const Availability& available) const {
  Cluster present = cluster;
  present.policy = Policy::automatic;
  for (std::size_t other = 0; other < present.nodes.size(); ++other) {
    Node& settings = present.nodes[other];
    const bool is_there = available.usable[other] || stage_of(plan, other) != nullptr;
    settings.role = is_there ? NodeRole::active : NodeRole::draining;
    settings.layers.reset();
    settings.standby_for.reset();
    settings.group.clear();
  }
  present.nodes[node].role = NodeRole::standby;
  const std::vector<NodeCaps> figures = with_cuts(caps, available);
  const Workload running = batched(workload, plan.decode_batch);
  const Situation situation(present, figures, model, running);
  for (const Stage& stage : plan.stages) {
    const bool is_named = cluster.nodes[node].standby_for == stage.address;
    const bool can_share = stage.share.is_whole() || !cluster.nodes[node].drives_rpc();
    if (is_named && can_share && add_standby(plan, situation, node, stage)) return true;
  }
  Plan covered = plan;
  std::erase_if(covered.standbys,
                [&](const Standby& standby) { return !available.usable[standby.stage.node]; });
  add_standbys(covered, Scorer(situation, objective_of(cluster, workload)));
  const Standby* seated = standby_of(covered, node);
  if (seated != nullptr) plan.standbys.push_back(*seated);
  return seated != nullptr;
}

bool Succession::prefills(std::size_t node) const {
  return pools_of(cluster)[node] == Phase::prefill;
}

bool Succession::staff_prefill(Plan& plan, const Availability& available) const {
  const std::vector<Phase> pools = pools_of(cluster);
  Cluster rest = cluster;
  bool has_idle_node = false;
  for (std::size_t node = 0; node < rest.nodes.size(); ++node) {
    NodeRole& role = rest.nodes[node].role;
    if (pools[node] == Phase::prefill && stage_of(plan, node) != nullptr)
      return false;  // set aside
    if (stage_of(plan, node) != nullptr || standby_of(plan, node) != nullptr) {
      role = NodeRole::in_other_pool;
    } else if (!available.usable[node]) {
      role = NodeRole::draining;
    }
    has_idle_node |=
        role == NodeRole::active && pools[node] == Phase::prefill && work_of(plan, node) == nullptr;
  }
  if (!has_idle_node && (plan.prefill.stages.empty() || available.carries_prefill(plan)))
    return false;

  release_pins_if_needed(rest, model.layer_count());
  Plan next = plan;
  add_prefill_pool(next, rest, with_cuts(caps, available), model, workload,
                   bytes_to_load(plan, model, caps.size()));
  const auto place = [](const Stage& stage) {
    return std::tie(stage.node, stage.layers, stage.share);
  };
  if (std::ranges::equal(next.prefill.stages, plan.prefill.stages, {}, place, place)) return false;
  plan.prefill = std::move(next.prefill);
  plan.unused = std::move(next.unused);
  return true;
}

void Succession::total_up(Plan& plan) const {
  const Workload running = batched(workload, plan.decode_batch);
  baton::total_up(plan, Links(cluster, caps, model, running), running);
}

// The two share the weights of the layers that they have in common. That is counted only in RAM,
// as a layer may change its device.
bool Succession::fits_beside(const Stage& present, const Stage& next) const {
  // An RPC server takes one client at a time.
  if (std::ranges::any_of(present.gpus, is_rpc_device, &GpuShare::device)) return false;
  const LayerRange common = present.layers.overlap(next.layers);
  const bool shares = !common.empty() && present.share == next.share && present.gpus.empty() &&
                      next.gpus.empty() && present.paged_bytes + next.paged_bytes == 0;
  const Bytes shared =
      shares ? share_of(model, next.share).weight_bytes(common) - model.shared_bytes : 0;
  const auto in_ram = [](const Stage& stage) { return stage.resident_bytes - stage.vram_bytes; };
  const auto fits_gpu = [&](const GpuShare& share) {
    const auto held = std::ranges::find(present.gpus, share.device, &GpuShare::device);
    return held == present.gpus.end() ||
           held->resident_bytes + share.resident_bytes <= share.budget_bytes;
  };
  return in_ram(present) + in_ram(next) <= next.budget_bytes - next.vram_budget_bytes + shared &&
         std::ranges::all_of(next.gpus, fits_gpu);
}

void Succession::learn(std::size_t node, NodeCaps measured) {
  for (std::size_t other = 0; other < measured.links.size(); ++other) {
    if (other != node) set_link(caps, other, node, measured.links[other]);
  }
  // Its phase may move those that have none, whose pins were for their former pool.
  const std::vector<Phase> before = pools_of(cluster);
  if (cluster.nodes[node].phase == Phase::unset) {
    for (const std::size_t member : group_of(cluster, node))
      cluster.nodes[member].phase = measured.phase;
  }
  const std::vector<Phase> after = pools_of(cluster);
  for (std::size_t other = 0; other < after.size(); ++other) {
    if (after[other] == before[other]) continue;
    cluster.nodes[other].layers.reset();
    if (cluster.policy == Policy::manual) cluster.policy = Policy::automatic;
  }
  caps[node] = std::move(measured);
}

}  // namespace baton
