#include "planner/pins.hpp"

#include <algorithm>

namespace baton {

std::vector<LayerRange> unpinned_layers(const Cluster& cluster, int layer_count) {
  std::vector<const Node*> pinned;
  for (const Node& node : cluster.nodes) {
    if (node.role == NodeRole::active && node.layers) pinned.push_back(&node);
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

std::size_t free_node_count(const Cluster& cluster) {
  if (cluster.policy == Policy::manual) return 0;
  return std::ranges::count_if(cluster.nodes, [](const Node& node) {
    return node.role == NodeRole::active && !node.layers;
  });
}

}  // namespace baton
