#include "planner/host.hpp"

#include <algorithm>
#include <limits>
#include <map>

#include "planner/device_choice.hpp"

namespace baton {
namespace {

constexpr Bytes unlimited = std::numeric_limits<Bytes>::max();
constexpr double unmeasured_disk_bytes_per_second = 500e6;  // a SATA SSD

bool is_usable_gpu(const DeviceCaps& device) {
  return device.name != "cpu" && device.unusable.empty();
}

const DeviceCaps& require_device(const Node& node, const NodeCaps& caps, std::string_view name) {
  const auto found = std::ranges::find(caps.devices, name, &DeviceCaps::name);
  if (found == caps.devices.end()) {
    std::string known;
    for (const DeviceCaps& device : caps.devices) {
      known += (known.empty() ? "" : ", ") + device.name;
      if (!device.unusable.empty()) known += fmt::format(" (unusable: {})", device.unusable);
    }
    throw InputError("node {} has no device {}; it has {}", node.address.text(), name,
                     known.empty() ? "none" : known);
  }
  if (!found->unusable.empty()) {
    throw InputError("node {} cannot use {}: {}", node.address.text(), name, found->unusable);
  }
  if (!(found->gflops > 0 && found->memory_bytes_per_second > 0)) {
    throw InputError("node {} gives no speed for {}", node.address.text(), name);
  }
  return *found;
}

// Fastest first; decoding is bound by memory bandwidth.
std::vector<std::string> usable_gpus(const NodeCaps& caps) {
  std::vector<DeviceCaps> gpus;
  std::ranges::copy_if(caps.devices, std::back_inserter(gpus), is_usable_gpu);
  std::ranges::sort(gpus, {}, [](const DeviceCaps& gpu) {
    return std::pair(-gpu.memory_bytes_per_second, gpu.name);
  });
  std::vector<std::string> names(gpus.size());
  std::ranges::transform(gpus, names.begin(), &DeviceCaps::name);
  return names;
}

Host with_devices(const Node& node, const NodeCaps& caps) {
  const DeviceChoice choice = DeviceChoice::parse(node.device);
  std::vector<std::string> gpus = choice.gpus;
  const bool any_gpu = choice.best_found || gpus == std::vector<std::string>{"gpu"};
  if (auto found = usable_gpus(caps); any_gpu && !found.empty()) gpus = std::move(found);

  Host host{.cpu = require_device(node, caps, "cpu"), .gpu_only = !choice.cpu};
  for (const std::string& name : gpus) {
    const DeviceCaps& gpu = require_device(node, caps, name);
    if (!host.gpu) host.gpu = gpu;
    if (name != host.gpu->name) host.idle_gpus.push_back(name);
  }
  host.disk_rate_assumed = !(caps.disk_bytes_per_second > 0);
  host.disk_bytes_per_second =
      host.disk_rate_assumed ? unmeasured_disk_bytes_per_second : caps.disk_bytes_per_second;
  return host;
}

// One node's call on something that its machine has once.
struct Claim {
  Bytes* share;
  Bytes reported;  // the whole, as this node saw it
  Bytes cap = unlimited;
};

// Equal shares of the least that any node saw. What a capped node leaves goes to the others.
void divide(std::vector<Claim>& claims) {
  Bytes left = std::ranges::min(claims, {}, &Claim::reported).reported;
  std::ranges::sort(claims, {}, &Claim::cap);
  Bytes equal_share = 0;
  for (std::size_t i = 0; i < claims.size(); ++i) {
    if (i == 0 || claims[i - 1].cap < equal_share) equal_share = left / (claims.size() - i);
    *claims[i].share = std::min(claims[i].cap, equal_share);
    left -= *claims[i].share;
  }
}

Bytes ram_after_reserve(const Cluster& cluster, Bytes available) {
  const Bytes reserve = cluster.reserve_ram.value_or(std::min(gigabyte, available / 10));
  return available - std::min(available, reserve);
}

}  // namespace

std::vector<Host> hosts_of(const Cluster& cluster, std::span<const NodeCaps> caps) {
  BATON_ASSERT(caps.size() == cluster.nodes.size());
  std::vector<Host> hosts(caps.size());
  std::map<std::pair<std::string, std::string>, std::vector<Claim>> claims;  // by machine and part
  for (std::size_t i = 0; i < hosts.size(); ++i) {
    const Node& node = cluster.nodes[i];
    if (node.role == NodeRole::draining) continue;
    Host& host = hosts[i] = with_devices(node, caps[i]);
    const std::string machine =
        caps[i].machine.empty() ? fmt::format("node {}", i) : "machine " + caps[i].machine;

    claims[{machine, "ram"}].push_back({&host.ram_budget,
                                        ram_after_reserve(cluster, caps[i].ram_available_bytes),
                                        node.max_ram.value_or(unlimited)});
    if (host.gpu)
      claims[{machine, host.gpu->name}].push_back({&host.gpu_budget, host.gpu->free_bytes});
    if (caps[i].has_checkpoint) {
      host.disk_budget = unlimited;
    } else {
      // A full disk breaks other programs, so a tenth stays free.
      claims[{machine, "disk"}].push_back({&host.disk_budget, caps[i].disk_free_bytes / 10 * 9});
    }
  }
  for (auto& [part, claimants] : claims) divide(claimants);
  return hosts;
}

}  // namespace baton
