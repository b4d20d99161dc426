#include "probe/probe.hpp"

#include <nlohmann/json.hpp>

#include "base/user_dirs.hpp"
#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "cli/setup.hpp"
#include "planner/links_table.hpp"
#include "planner/report.hpp"
#include "probe/host.hpp"

namespace baton::cli {
namespace {

using Json = nlohmann::ordered_json;

struct ProbeCommandOptions {
  std::string cluster;
  bool json = false;
};

Json device_json(const DeviceCaps& device) {
  Json entry{{"name", device.name}, {"description", device.description}};
  if (!device.unusable.empty()) {
    entry["unusable"] = device.unusable;
    return entry;
  }
  entry["free_bytes"] = device.free_bytes;
  entry["gflops"] = device.gflops;
  entry["memory_bytes_per_second"] = device.memory_bytes_per_second;
  return entry;
}

Json links_json(std::span<const Address> addresses, const NodeCaps& from) {
  Json links = Json::array();
  for (std::size_t to = 0; to < from.links.size(); ++to) {
    const auto& link = from.links[to];
    if (!link || link->estimated) continue;
    links.push_back({{"to", addresses[to].text()},
                     {"delay_seconds", link->delay_seconds},
                     {"bytes_per_second", link->bytes_per_second}});
  }
  return links;
}

std::string caps_json(std::span<const Address> addresses, std::span<const NodeCaps> all_caps) {
  Json nodes = Json::array();
  for (const NodeCaps& caps : all_caps) {
    Json devices = Json::array();
    for (const DeviceCaps& device : caps.devices) devices.push_back(device_json(device));
    Json device_links = Json::array();
    for (const auto& [from, to, path, rate] : caps.device_links)
      device_links.push_back(
          {{"from", from}, {"to", to}, {"path", path}, {"bytes_per_second", rate}});
    nodes.push_back({{"addr", addresses[nodes.size()].text()},
                     {"assumed", caps.assumed},
                     {"ram_available_bytes", caps.ram_available_bytes},
                     {"threads", caps.threads},
                     {"devices", devices},
                     {"device_links", device_links},
                     {"disk_free_bytes", caps.disk_free_bytes},
                     {"disk_bytes_per_second", caps.disk_bytes_per_second},
                     {"links", links_json(addresses, caps)}});
  }
  return Json{{"nodes", nodes}}.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

void probe_command(const ProbeCommandOptions& options) {
  std::vector<Address> addresses;
  std::vector<NodeCaps> caps;
  if (options.cluster.empty() && !std::filesystem::exists(default_cluster_file)) {
    addresses.push_back(default_worker_address);
    caps.push_back(probe_node({useful_threads(allowed_cpus()), cache_dir()}));
  } else {
    Cluster cluster =
        start_cluster(options.cluster.empty() ? default_cluster_file : options.cluster);
    std::erase_if(cluster.nodes,
                  [](const Node& node) { return node.role == NodeRole::draining || node.retired; });
    for (const Node& node : cluster.nodes) addresses.push_back(node.address);
    Network network(key_for(cluster));
    Fleet fleet(network, cluster, fleet_options());
    caps = ClusterProbe(fleet, probe_options(true), cluster.folder / expand_home(cluster.model))
               .measure();
  }
  print(options.json ? caps_json(addresses, caps)
                     : caps_table(addresses, caps) + device_links_table(addresses, caps) +
                           links_table(addresses, caps));
}

}  // namespace

void add_probe(CLI::App& app) {
  auto [command, options] =
      add_command(app, "probe", "Measure each node, or just this machine", probe_command);
  command.add_option("cluster", options.cluster, "Cluster file; cluster.toml if there is one");
  command.add_flag("--json", options.json, "Print JSON");
}

}  // namespace baton::cli
