#include "planner/unused.hpp"

#include <cmath>
#include <utility>

#include "planner/pins.hpp"

namespace baton {
namespace {

// The plan with one idle node put to work.
struct Variant {
  LayerRange layers;  // that the node takes
  double value = impossible;
  double stage_seconds = 0;  // of a request, in all stages
  double hop_seconds = 0;
};

// Tries a node in place of each stage, and beside it with as few of its first or its last layers
// as can be cut off.
class Tryout {
 public:
  Tryout(const Plan& plan, const Scorer& scorer)
      : scorer_(scorer),
        split_(split_of(plan)),
        readers_(readers_across_cuts(scorer.situation.model)) {
    for (std::size_t i = 0; i < split_.size(); ++i) {
      stages_.push_back(scorer.stage(split_[i].candidate, split_[i].layers));
      hops_.push_back(link(i > 0 ? node_at(i - 1) : std::nullopt, node_at(i)));
    }
    hops_.push_back(link(split_.back().candidate, std::nullopt));
    present = replacing(0, {split_[0]}, {});
  }

  Variant best_with(std::size_t node) const {
    Variant best;
    const auto consider = [&](const Variant& variant) {
      if (std::pair(variant.value, variant.stage_seconds) <
          std::pair(best.value, best.stage_seconds))
        best = variant;
    };
    for (std::size_t i = 0; i < split_.size(); ++i) {
      const auto [owner, layers] = split_[i];
      if (scorer_.situation.cluster.nodes[owner].layers) continue;
      if (!scorer_.situation.needs_stage(owner)) consider(replacing(i, {{node, layers}}, layers));
      LayerRange first{layers.begin, layers.begin + 1};
      LayerRange last{layers.end - 1, layers.end};
      while (readers_[first.end]) ++first.end;
      while (readers_[last.begin]) --last.begin;
      if (first == layers) continue;
      consider(replacing(i, {{node, first}, {owner, {first.end, layers.end}}}, first));
      consider(replacing(i, {{owner, {layers.begin, last.begin}}, {node, last}}, last));
    }
    return best;
  }

  Variant present;

 private:
  using End = std::optional<std::size_t>;  // a node, or else the coordinator

  End node_at(std::size_t i) const { return i < split_.size() ? End(split_[i].candidate) : End(); }

  Score link(End from, End to) const {
    return from && to ? scorer_.hop(*from, *to) : Score{scorer_.end_cost(from ? *from : *to)};
  }

  Variant replacing(std::size_t place, const Split& legs, LayerRange taken) const {
    Score stages{0};
    Score hops{0};
    End previous = place > 0 ? node_at(place - 1) : std::nullopt;
    for (const auto& [node, layers] : legs) {
      stages = stages + scorer_.stage(node, layers);
      hops = hops + link(std::exchange(previous, node), node);
    }
    hops = hops + link(previous, node_at(place + 1));
    for (std::size_t i = 0; i < hops_.size(); ++i) {
      if (i != place && i < stages_.size()) stages = stages + stages_[i];
      if (i != place && i != place + 1) hops = hops + hops_[i];
    }
    return {taken, value_of(stages + hops, scorer_.goal()), stages.cost, hops.cost};
  }

  const Scorer& scorer_;
  Split split_;
  std::vector<std::optional<int>> readers_;  // by cut
  std::vector<Score> stages_;
  std::vector<Score> hops_;  // into each stage, and out of the last
};

std::string what_using_it_does(const Situation& situation, const Scorer& scorer,
                               const Tryout& tryout, std::size_t node) {
  const Variant best = tryout.best_with(node);
  const Variant& present = tryout.present;
  if (best.value == impossible) return "it lacks the memory or the links to join any stage's work";
  if (scorer.goal() == Goal::load) {
    return fmt::format("with layers {} on it, the fullest node is {:.0f}% full, against {:.0f}%",
                       best.layers.text(), 100 * best.value, 100 * present.value);
  }
  const double percent = 100 * (best.value / present.value - 1);
  const std::string change =
      std::abs(percent) < 0.05
          ? "no faster"
          : fmt::format("{:.1f}% {}", std::abs(percent), percent > 0 ? "slower" : "faster");
  std::string effect = fmt::format("{} with layers {} on it", change, best.layers.text());
  if (percent <= -0.05) return effect + ", within the plan's gap";
  const double in_hops = best.hop_seconds - present.hop_seconds;
  const double in_stages = best.stage_seconds - present.stage_seconds;
  if (in_hops <= 0 && in_stages <= 0) return effect;
  const char* cause = "its speed";
  if (situation.stages_on(node, best.layers).front().paged_bytes > 0) cause = "its paging";
  if (in_hops > in_stages) cause = "the hop";
  return fmt::format("{}: {} adds {} a request", effect, cause,
                     format_duration(Seconds(std::max(in_hops, in_stages))));
}

std::string why_unused(const Scorer& scorer, const Tryout& tryout, std::span<const LayerRange> gaps,
                       std::size_t node) {
  const Situation& situation = scorer.situation;
  const Cluster& cluster = situation.cluster;
  if (cluster.nodes[node].role == NodeRole::draining)
    return cluster.nodes[node].retired ? "retired" : "draining";
  if (cluster.nodes[node].role == NodeRole::standby) {
    return "a standby too small for any stage that it has links for";
  }
  if (cluster.policy == Policy::manual) return "it has no `layers`, and the policy is manual";
  if (gaps.empty()) return "every layer is pinned to another node";

  std::optional<Demand> closest;
  for (const LayerRange gap : gaps) {
    for (int layer = gap.begin; layer < gap.end && (!closest || closest->shortfall() > 0);
         ++layer) {
      const Demand demand = situation.stages[node]->least_demand({layer, layer + 1});
      if (!closest || demand.shortfall() < closest->shortfall()) closest = demand;
    }
  }
  if (closest->shortfall() > 0) {
    return fmt::format("its {} of memory cannot hold one layer, which needs {}",
                       format_bytes(closest->available), format_bytes(closest->needed));
  }
  if (cluster.policy != Policy::automatic) return "no split that fits has a stage for every node";
  return what_using_it_does(situation, scorer, tryout, node);
}

}  // namespace

void add_unused(Plan& plan, const Scorer& scorer) {
  const Cluster& cluster = scorer.situation.cluster;
  std::vector<bool> used(cluster.nodes.size());
  for (const Stage& stage : plan.stages) used[stage.node] = true;
  for (const Standby& standby : plan.standbys) used[standby.stage.node] = true;
  const Tryout tryout(plan, scorer);
  const std::vector<LayerRange> gaps =
      unpinned_layers(cluster, scorer.situation.model.layer_count());
  for (std::size_t node = 0; node < used.size(); ++node) {
    if (used[node] || cluster.nodes[node].role == NodeRole::in_other_pool) continue;
    plan.unused.push_back({cluster.nodes[node].address, why_unused(scorer, tryout, gaps, node)});
  }
}

}  // namespace baton
