#include "planner/no_fit.hpp"

#include <algorithm>
#include <cmath>

namespace baton {
namespace {

constexpr std::size_t max_nodes_named = 4;

struct Holder {
  std::size_t node;
  LayerRange layers;
  Demand demand;
};

// The split that goes over its budgets by the fewest bytes in all.
std::vector<Holder> closest_split(const Situation& situation) {
  const auto route = cheapest_route(situation.problem([&](std::size_t node, LayerRange layers) {
    Score score{.cost = 0};
    for (const Need& need : situation.needs(node, layers)) score.cost += need.demand.shortfall();
    return score;
  }));
  if (!route) {
    throw InputError(
        "the model's {} layers cannot be cut so that every node with `layers`, a group or a "
        "standby gets a "
        "stage{}",
        situation.model.layer_count(),
        can_try_any_order(situation.candidates.size(), situation.model.layer_count())
            ? ""
            : " in the file's order");
  }
  std::vector<Holder> split;
  for (const Route::Leg& leg : route->legs) {
    for (const Need& need : situation.needs(situation.candidates[leg.candidate], leg.layers))
      split.push_back({need.node, leg.layers, need.demand});
  }
  return split;
}

std::string describe(const Situation& situation, const Holder& holder) {
  const Node& node = situation.cluster.nodes[holder.node];
  return fmt::format("{}{} needs {} for {}layers {} and has {}",
                     node.role == NodeRole::standby ? "standby " : "", node.address.text(),
                     format_bytes(holder.demand.needed), node.layers ? "its pinned " : "",
                     holder.layers.text(), format_bytes(holder.demand.available));
}

// What the cluster file keeps from being used.
std::string idle_means(const Situation& situation) {
  std::string lines;
  for (std::size_t i = 0, named = 0; i < situation.hosts.size() && named < max_nodes_named; ++i) {
    const Node& node = situation.cluster.nodes[i];
    const bool spare = node.role == NodeRole::standby;
    if (!spare && !situation.hosts[i].gpu_only) continue;
    ++named;
    lines += fmt::format(
        "\n  {} {}", node.address.text(),
        spare ? "is a standby; with role = \"active\" it could take layers"
              : "keeps its layers on the GPU; \"+cpu\" in `device` lets them spill to RAM");
  }
  return lines;
}

}  // namespace

NoFit explain_no_fit(const Situation& situation) {
  NoFit no_fit;
  std::string nodes;
  std::size_t overfull = 0;
  for (const Holder& holder : closest_split(situation)) {
    // What the other nodes have to spare is too little for a layer, so it does not count.
    no_fit.needed_bytes += holder.demand.needed;
    no_fit.available_bytes += std::min(holder.demand.needed, holder.demand.available);
    if (holder.demand.shortfall() > 0 && ++overfull <= max_nodes_named) {
      nodes += "\n  " + describe(situation, holder);
    }
  }
  if (overfull > max_nodes_named) {
    nodes += fmt::format("\n  and {} more are short", overfull - max_nodes_named);
  }
  // Rounded up, so that this much more is enough.
  const double short_gigabytes =
      std::ceil((no_fit.needed_bytes - no_fit.available_bytes) / 1e7) / 100;
  const bool has_disk =
      std::ranges::any_of(situation.hosts, [](const Host& host) { return host.disk_budget > 0; });
  const bool may_page = situation.model.experts > 0 && !situation.model.requantised_to;
  if (may_page && !has_disk)
    nodes += "\n  no node has disk space from which experts could be paged";
  for (std::size_t node = 0; node < situation.hosts.size(); ++node) {
    const Host& host = situation.hosts[node];
    if (!host.is_sent_weights || host.disk_budget >= host.ram_budget) continue;
    nodes +=
        fmt::format("\n  {} lacks the model, and its free disk or cache_gb allows {} of it",
                    situation.cluster.nodes[node].address.text(), format_bytes(host.disk_budget));
  }
  nodes += idle_means(situation);
  no_fit.message = fmt::format(
      "the model does not fit: memory is {:.2f} GB short at context {}. The closest split{} needs "
      "{}:{}",
      short_gigabytes, situation.workload.context,
      may_page && has_disk ? " pages what it can and" : "", format_bytes(no_fit.needed_bytes),
      nodes);
  return no_fit;
}

}  // namespace baton
