#include "runtime/launch/local_gpus.hpp"

#include <limits>

#include "probe/devices.hpp"
#include "probe/installed_gpus.hpp"

namespace baton {
namespace {

bool is_local(const Node& node) {
  return node.address.is_loopback() && !node.assumed && node.ssh.empty();
}

bool leaves_local_gpus_open(const Cluster& cluster) {
  if (std::ranges::count_if(cluster.nodes, is_local) != 1) return false;
  const Node& node = *std::ranges::find_if(cluster.nodes, is_local);
  return node.device.empty() && !node.layers && node.role == NodeRole::active &&
         !std::ranges::contains(cluster.nodes, node.address, &Node::standby_for);
}

}  // namespace

std::vector<std::string> local_gpus() {
  std::vector<std::string> names;
  if (installed_gpus().size() < 2) return names;  // which spares starting the driver
  for (const Device& device : list_devices()) {
    if (device.name.starts_with("cuda:")) names.push_back(device.name);
  }
  return names;
}

void add_node_for_each_gpu(Cluster& cluster, std::span<const std::string> gpus) {
  if (gpus.size() < 2 || !leaves_local_gpus_open(cluster)) return;
  const auto place = std::ranges::find_if(cluster.nodes, is_local);
  if (place->address.port + gpus.size() - 1 > std::numeric_limits<std::uint16_t>::max()) return;
  std::vector<Node> nodes(gpus.size(), *place);
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    nodes[i].address.port += i;
    nodes[i].device = gpus[i] + "+cpu";
    if (nodes[i].max_ram) *nodes[i].max_ram /= nodes.size();
    if (nodes[i].threads) nodes[i].threads = std::max<int>(1, *nodes[i].threads / nodes.size());
  }
  cluster.nodes.insert(cluster.nodes.erase(place), nodes.begin(), nodes.end());
}

}  // namespace baton
