#include "planner/pins.hpp"

#include <algorithm>

namespace baton {

std::vector<LayerRange> unpinned_layers(const Cluster& cluster, int layer_count) {
  std::vector<const Node*> pinned;
  for (std::size_t i = 0; i < cluster.nodes.size(); ++i) {
    if (cluster.nodes[i].layers && heads_a_stage(cluster, i)) pinned.push_back(&cluster.nodes[i]);
  }
  std::ranges::sort(pinned, {}, [](const Node* node) { return std::pair(*node->layers, node); });

  std::vector<LayerRange> gaps;
  const Node* previous = nullptr;
  int covered = 0;
  for (const Node* node : pinned) {
    const LayerRange pin = *node->layers;
    if (pin.empty() || pin.begin < 0 || pin.end > layer_count) {
      throw InputError("node {} has layers = \"{}\", but the model's layers are 0:{}",
                       node->address.text(), pin.text(), layer_count);
    }
    if (previous != nullptr && pin.begin < covered) {
      throw InputError("layers {} of node {} overlap layers {} of node {}", pin.text(),
                       node->address.text(), previous->layers->text(), previous->address.text());
    }
    if (pin.begin > covered) gaps.push_back({covered, pin.begin});
    covered = pin.end;
    previous = node;
  }
  if (covered < layer_count) gaps.push_back({covered, layer_count});
  return gaps;
}

std::vector<std::optional<int>> readers_across_cuts(const ModelCost& model) {
  std::vector<std::optional<int>> readers(model.layers.size() + 1);
  for (int layer = 0; layer < model.layer_count(); ++layer) {
    const int owner = model.layers[layer].cache.first_needed(layer);
    std::fill(readers.begin() + owner + 1, readers.begin() + layer + 1, layer);
  }
  return readers;
}

void check_pinned_cuts(const Cluster& cluster, const ModelCost& model) {
  const auto readers = readers_across_cuts(model);
  for (const Node& node : cluster.nodes) {
    if (node.role != NodeRole::active || !node.layers) continue;
    for (const int cut : {node.layers->begin, node.layers->end}) {
      if (!readers[cut]) continue;
      LayerRange bound{cut, cut};
      while (readers[bound.begin]) --bound.begin;
      while (readers[bound.end]) ++bound.end;
      throw InputError(
          "node {} has layers = \"{}\", but layers {} share caches and must stay on one node",
          node.address.text(), node.layers->text(), bound.text());
    }
  }
}

std::size_t free_node_count(const Cluster& cluster) {
  if (cluster.policy == Policy::manual) return 0;
  std::size_t count = 0;
  for (std::size_t i = 0; i < cluster.nodes.size(); ++i)
    count += !cluster.nodes[i].layers && heads_a_stage(cluster, i) ? 1 : 0;
  return count;
}

}  // namespace baton
