#pragma once

#include "planner/placement.hpp"
#include "planner/succession.hpp"
#include "tests/planner/scenario.hpp"
#include "tests/simulation/simulated_network.hpp"

namespace baton::testing {

inline constexpr int simulated_layers = 6;

// Two to five mismatched nodes that can hold a model of six layers, with any mix of standbys, pins,
// groups, pools and policies. If `roomy`, each could hold it alone.
inline std::pair<Succession, Plan> seeded_cluster(World& world, bool roomy) {
  for (;;) {
    Scenario made{divisible(uniform_model(simulated_layers))};
    Cluster& cluster = made.cluster;
    cluster.policy = world.chance(0.5) ? Policy::ram_balanced : Policy::automatic;
    cluster.workload = {.context = 48,
                        .streams = world.pick(1, 4),
                        .prompt_tokens = 16,
                        .reply_tokens = 16,
                        .micro_batch = 8,
                        .logit_rows = 4};
    const int active = world.pick(1, 4);
    for (int node = 0, nodes = std::min(5, active + world.pick(active == 1, 2)); node < nodes;
         ++node) {
      Node& added = made.add(roomy ? world.pick(7, 14) : world.pick(1, 7) + 0.6, world.pick(1, 4));
      added.address.port = node + 1;
      if (node < active) continue;
      added.role = NodeRole::standby;
      if (world.chance(0.6)) added.standby_for = cluster.nodes[world.pick(0, active - 1)].address;
    }
    const int kind = world.pick(0, 9);
    for (int node = 0; node < active; ++node) {
      Node& settings = cluster.nodes[node];
      if (kind < 2) settings.layers = even_share(simulated_layers, active - 1 - node, active);
      const bool prefills = kind >= 7 && node < active / 2;
      if (prefills) settings.phase = Phase::prefill;
      if (kind >= 5 && kind <= 7 && world.chance(0.8))
        settings.group = prefills ? "prefill" : "decode";
    }
    auto outcome = made.outcome();
    if (auto* plan = std::get_if<Plan>(&outcome)) {
      plan->prefill.least_tokens = 3;
      return {{cluster, made.caps, made.model, cluster.workload}, *plan};
    }
  }
}

}  // namespace baton::testing
