#include "planner/relief.hpp"

#include <algorithm>

#include "planner/pools.hpp"

namespace baton {
namespace {

// A node for each stage so far.
struct Chain {
  std::vector<std::size_t> nodes;
  int promotions = 0;
};

std::vector<std::size_t> holders_of(const Plan& plan, const Stage& stage) {
  std::vector<std::size_t> nodes{stage.node};
  for (const Standby& standby : plan.standbys) {
    if (standby.backs == stage.address) nodes.push_back(standby.stage.node);
  }
  return nodes;
}

// The earlier stages that the one at `place` must be linked with.
std::span<const Stage> partners_of(std::span<const Stage> stages, std::size_t place) {
  const int member = stages[place].share.member;
  if (member > 0) return stages.subspan(place - member, member);
  return place > 0 ? stages.subspan(place - stages[place - 1].share.members(), 1) : stages.first(0);
}

}  // namespace

bool Availability::carries(std::span<const Stage> stages) const {
  for (std::size_t i = 0; i < stages.size(); ++i) {
    const auto reaches = [&](const Stage& other) { return linked(other.node, stages[i].node); };
    if (!usable[stages[i].node] || !std::ranges::all_of(partners_of(stages, i), reaches))
      return false;
  }
  return true;
}

bool Availability::carries_prefill(const Plan& plan) const {
  for (const Stage& from : plan.prefill.stages) {
    for (const Stage& to : plan.stages) {
      if (feeds(from, to) && !linked(from.node, to.node)) return false;
    }
  }
  return !plan.prefill.stages.empty() && carries(plan.prefill.stages);
}

const Stage* work_of(const Plan& plan, std::size_t node) {
  const auto found = std::ranges::find(plan.prefill.stages, node, &Stage::node);
  return found != plan.prefill.stages.end() ? &*found : stage_of(plan, node);
}

const Stage* stage_of(const Plan& plan, std::size_t node) {
  const auto found = std::ranges::find(plan.stages, node, &Stage::node);
  return found != plan.stages.end() ? &*found : nullptr;
}

const Standby* standby_of(const Plan& plan, std::size_t node) {
  const auto found =
      std::ranges::find(plan.standbys, node, [](const Standby& one) { return one.stage.node; });
  return found != plan.standbys.end() ? &*found : nullptr;
}

void promote(Plan& plan, std::size_t standby_node) {
  Standby& standby = plan.standbys.at(standby_of(plan, standby_node) - plan.standbys.data());
  Stage& stage = *std::ranges::find(plan.stages, standby.backs, &Stage::address);
  const Address relieved_node = stage.address;
  std::swap(stage, standby.stage);
  for (Standby& other : plan.standbys) {
    if (other.backs == relieved_node) other.backs = stage.address;
  }
}

std::optional<Plan> relieved(Plan plan, const Availability& available) {
  std::vector<Chain> chains(1);  // the best that ends in each holder of the last stage, best first
  for (const Stage& stage : plan.stages) {
    std::vector<Chain> longer;
    for (const std::size_t node : holders_of(plan, stage)) {
      const auto reaches = [&](const Chain& chain) {
        return std::ranges::all_of(
            partners_of(plan.stages, chain.nodes.size()), [&](const Stage& other) {
              return available.linked(chain.nodes[&other - plan.stages.data()], node);
            });
      };
      const auto best = std::ranges::find_if(chains, reaches);
      if (!available.usable[node] || best == chains.end()) continue;
      Chain chain = *best;
      chain.nodes.push_back(node);
      chain.promotions += node == stage.node ? 0 : 1;
      longer.insert(std::ranges::upper_bound(longer, chain.promotions, {}, &Chain::promotions),
                    chain);
    }
    if (longer.empty()) return std::nullopt;
    chains = std::move(longer);
  }
  for (const std::size_t node : chains.front().nodes) {
    if (stage_of(plan, node) == nullptr) promote(plan, node);
  }
  return plan;
}

}  // namespace baton
