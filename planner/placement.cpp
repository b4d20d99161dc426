#include "planner/placement.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "planner/groupings.hpp"
#include "planner/no_fit.hpp"
#include "planner/pins.hpp"
#include "planner/pools.hpp"
#include "planner/relief.hpp"
#include "planner/split_search.hpp"
#include "planner/standbys.hpp"
#include "planner/unused.hpp"

namespace baton {
namespace {

// Predictions are good to about a tenth, so a group that gains less may gain nothing.
constexpr double least_gain_of_groups = 0.1;

void check_pins(const Cluster& cluster, int layer_count) {
  const std::vector<LayerRange> gaps = unpinned_layers(cluster, layer_count);
  if (gaps.size() <= free_node_count(cluster)) return;
  std::vector<std::string> ranges(gaps.size());
  std::ranges::transform(gaps, ranges.begin(), &LayerRange::text);
  throw InputError("the nodes' `layers` leave a gap at {} of the model's 0:{}, and {}",
                   fmt::format("{}", fmt::join(ranges, " and ")), layer_count,
                   cluster.policy == Policy::manual ? "policy \"manual\" fills none"
                                                    : "each gap needs a node without `layers`");
}

// Says so if the node has room for another layer and a standby that names it does not.
void add_standby_limits(Plan& plan, const Situation& situation, const Stage& stage) {
  const auto [begin, end] = stage.layers;
  if (situation.cluster.nodes[stage.node].layers || plan.world_size() == 1 ||
      !stage.share.is_whole())
    return;
  const LayerRange longer = begin > 0 ? LayerRange{begin - 1, end} : LayerRange{begin, end + 1};
  if (!situation.stages[stage.node]->best_layout(longer)) return;
  for (const std::size_t standby : situation.backed_by[stage.node]) {
    if (situation.stages[standby]->best_layout(longer)) continue;
    plan.notes.push_back(fmt::format("{} could hold more layers, but its standby {} could not",
                                     stage.address.text(),
                                     situation.cluster.nodes[standby].address.text()));
  }
}

void add_notes(Plan& plan, const Situation& situation) {
  note_whole_parts(plan, situation.model);
  for (const Stage& stage : plan.stages) {
    add_standby_limits(plan, situation, stage);
    const Host& host = situation.hosts[stage.node];
    if (host.disk_rate_assumed && stage.paged_bytes > 0) {
      plan.notes.push_back(fmt::format("the disk of {} is assumed to read {}/s",
                                       stage.address.text(),
                                       format_bytes(host.disk_bytes_per_second)));
    }
  }
  if (situation.cluster.policy != Policy::automatic) return;
  if (objective_of(situation.cluster, situation.workload) == Objective::throughput &&
      situation.workload.streams == 1 && situation.candidates.size() > 1) {
    plan.notes.emplace_back(
        "one stream keeps one stage busy at a time; set streams to plan for more");
  }
}

// Empty unless the model would fit if every node could reach every other.
std::optional<NoFit> explain_missing_links(const Situation& situation) {
  RouteProblem problem = Scorer(situation, Objective::memory).problem(situation.candidates);
  bool any_missing = false;
  for (Candidate& candidate : problem.candidates) {
    candidate.end_cost = 0;
    for (std::vector<Score>& row : candidate.scores) {
      for (Score& score : row) score = score.cost == impossible ? Score{} : Score{0};
    }
    for (Score& hop : candidate.hops) {
      any_missing |= hop.cost == impossible;
      hop = {hop.cost == impossible ? 1.0 : 0.0};
    }
  }
  const std::optional<Route> route = any_missing ? cheapest_route(problem) : std::nullopt;
  if (!route || route->score.cost == 0) return std::nullopt;
  const auto address = [&](std::size_t leg) {
    return situation.cluster.nodes[situation.candidates[route->legs[leg].candidate]].address.text();
  };
  std::vector<std::string> missing;
  for (std::size_t i = 1; i < route->legs.size(); ++i) {
    if (problem.hop(route->legs[i - 1].candidate, route->legs[i].candidate).cost == 0) continue;
    missing.push_back(fmt::format("{} cannot reach {}", address(i - 1), address(i)));
  }
  return NoFit{.message =
                   fmt::format("the model fits, but {}. Let the nodes connect to each other, "
                               "or add one that can",
                               fmt::join(missing, ", and "))};
}

std::optional<NoFit> explain_parted_group(const Cluster& cluster, const Links& links) {
  for (std::size_t from = 0; from < cluster.nodes.size(); ++from) {
    for (const std::size_t to : group_of(cluster, from)) {
      if (from == to || links.link(from, to).bytes_per_second > 0) continue;
      return NoFit{.message = fmt::format("{} cannot reach {}, which is in its group",
                                          cluster.nodes[from].address.text(),
                                          cluster.nodes[to].address.text())};
    }
  }
  return std::nullopt;
}

// A typical request's time in a layer of the split's slowest stage.
double slowest_layer_seconds(const Situation& situation, const Split& split) {
  double slowest = 0;
  for (const auto& [node, layers] : split) {
    if (const std::optional<Fit> fit = situation.fit(node, layers))
      slowest = std::max(slowest, fit->time.request(situation.workload) / layers.size());
  }
  return slowest;
}

// As choose_split(), but it adds to `cluster` any groups that make the choice clearly better.
std::optional<Choice> choose_groups_and_split(Cluster& cluster, std::span<const NodeCaps> caps,
                                              const ModelCost& model, const Workload& workload,
                                              const BytesToLoad& bytes_to_load) {
  std::optional<Choice> best = choose_split(cluster, caps, model, workload, bytes_to_load);
  if (!cluster.forms_groups || cluster.policy != Policy::automatic ||
      (best && objective_of(cluster, workload) == Objective::memory))
    return best;
  const Situation situation(cluster, caps, model, workload);
  double to_beat = best ? (1 - least_gain_of_groups) * best->value : impossible;
  for (Cluster& grouped : groupings_to_try(
           situation, best ? slowest_layer_seconds(situation, best->split) : impossible)) {
    const std::optional<Choice> choice =
        choose_split(grouped, caps, model, workload, bytes_to_load);
    if (!choice || choice->value >= to_beat) continue;
    to_beat = choice->value;
    best = choice;
    cluster = std::move(grouped);
  }
  return best;
}

// For a cluster whose active nodes all belong to the one pipeline.
std::variant<Plan, NoFit> plan_pipeline(Cluster cluster, std::span<const NodeCaps> caps,
                                        const ModelCost& model, const Workload& workload,
                                        const BytesToLoad& bytes_to_load) {
  if (!has_active_node(cluster)) {
    const Bytes weights = model.weight_bytes({0, model.layer_count()});
    return NoFit{weights, 0,
                 fmt::format("no node is active to hold the model's {}", format_bytes(weights))};
  }
  check_pins(cluster, model.layer_count());
  check_pinned_cuts(cluster, model);
  if (const auto parted = explain_parted_group(cluster, Links(cluster, caps, model, workload)))
    return *parted;

  const auto choice = choose_groups_and_split(cluster, caps, model, workload, bytes_to_load);
  const Workload chosen = batched(workload, choice ? choice->decode_batch : 1);
  const Situation situation(cluster, caps, model, chosen);
  if (!choice) {
    const std::optional<NoFit> cut_off = explain_missing_links(situation);
    return cut_off ? *cut_off : explain_no_fit(situation);
  }

  Plan result{.optimality_gap = choice->gap};
  for (const auto& [node, layers] : choice->split)
    std::ranges::move(situation.stages_on(node, layers), std::back_inserter(result.stages));
  if (model.requantised_to) result.requantised_to = model.requantised_to->name();
  total_up(result, situation.links, chosen);
  const Scorer scorer(situation, objective_of(cluster, workload));
  add_standbys(result, scorer);
  add_unused(result, scorer);
  add_notes(result, situation);
  return result;
}

std::string_view first_sentence(const NoFit& no_fit) {
  return std::string_view(no_fit.message).substr(0, no_fit.message.find(". "));
}

}  // namespace

std::variant<Plan, NoFit> plan(const Cluster& cluster, std::span<const NodeCaps> caps,
                               const ModelCost& model, const Workload& workload) {
  return replan(cluster, caps, model, workload, {});
}

void add_prefill_pool(Plan& plan, const Cluster& cluster, std::span<const NodeCaps> caps,
                      const ModelCost& model, const Workload& workload,
                      const BytesToLoad& bytes_to_load) {
  Workload prompts = batched(workload, plan.decode_batch);
  prompts.reply_tokens = 0;
  const Cluster pool = only_pool(cluster, Phase::prefill);
  auto outcome = plan_pipeline(pool, caps, model, prompts, bytes_to_load);
  std::vector<UnusedNode> unused;
  plan.prefill = {};
  if (Plan* prefill = std::get_if<Plan>(&outcome)) {
    unused = prefill->unused;
    attach_prefill(plan, std::move(*prefill), Links(cluster, caps, model, workload), workload);
  } else {
    plan.notes.push_back(fmt::format("the decode pool does prefill too, as for the other {}",
                                     first_sentence(std::get<NoFit>(outcome))));
  }
  for (std::size_t node = 0; node < pool.nodes.size(); ++node) {
    if (pool.nodes[node].role != NodeRole::active) continue;
    const Address& address = pool.nodes[node].address;
    std::erase_if(plan.unused, [&](const UnusedNode& one) { return one.address == address; });
    if (work_of(plan, node) != nullptr) continue;
    const auto known = std::ranges::find(unused, address, &UnusedNode::address);
    plan.unused.push_back({address, known != unused.end() ? known->reason : "its pool cannot run"});
  }
}

std::variant<Plan, NoFit> replan(const Cluster& cluster, std::span<const NodeCaps> caps,
                                 const ModelCost& model, const Workload& workload,
                                 const BytesToLoad& bytes_to_load) {
  check_workload(workload);
  const Cluster settled = with_standbys_promoted(cluster);
  if (!has_both_pools(settled)) return plan_pipeline(settled, caps, model, workload, bytes_to_load);

  Workload replies = workload;
  replies.prefills = workload.reply_tokens == 0;
  auto decode =
      plan_pipeline(only_pool(settled, Phase::decode), caps, model, replies, bytes_to_load);
  if (Plan* fit = std::get_if<Plan>(&decode)) {
    add_prefill_pool(*fit, settled, caps, model, workload, bytes_to_load);
    return decode;
  }
  auto merged = plan_pipeline(without_pools(settled), caps, model, workload, bytes_to_load);
  if (Plan* fit = std::get_if<Plan>(&merged)) {
    fit->notes.push_back(fmt::format("`phase` is set aside, as for the decode pool alone {}",
                                     first_sentence(std::get<NoFit>(decode))));
  }
  return merged;
}

}  // namespace baton
