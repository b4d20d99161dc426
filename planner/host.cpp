#include "planner/host.hpp"

#include <algorithm>
#include <limits>
#include <map>
#include <set>
#include <tuple>

#include "planner/device_choice.hpp"

namespace baton {
namespace {

constexpr Bytes unlimited = std::numeric_limits<Bytes>::max();
constexpr double unmeasured_disk_bytes_per_second = 500e6;  // a SATA SSD
// For NCCL's kernels and communicators, and for cache in transit. It is an estimate.
constexpr Bytes nccl_bytes = 512 * megabyte;

bool is_usable_gpu(const DeviceCaps& device) {
  return device.name != "cpu" && !is_rpc_device(device.name) && device.unusable.empty();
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

// Decoding is bound by memory bandwidth.
void sort_fastest_first(std::vector<DeviceCaps>& gpus) {
  std::ranges::sort(gpus, {}, [](const DeviceCaps& gpu) {
    return std::tuple(-gpu.memory_bytes_per_second, unlimited - gpu.free_bytes, gpu.name);
  });
}

// For a node that names none. It leaves alone those that its neighbours name, if there are others.
std::vector<DeviceCaps> found_gpus(const NodeCaps& caps, const std::set<std::string>& named) {
  std::vector<DeviceCaps> gpus;
  std::ranges::copy_if(caps.devices, std::back_inserter(gpus), is_usable_gpu);
  const auto is_named = [&](const DeviceCaps& gpu) { return named.contains(gpu.name); };
  if (!std::ranges::all_of(gpus, is_named)) std::erase_if(gpus, is_named);
  if (gpus.empty()) return gpus;

  // Two back ends may list the same card, whose memory must not count twice.
  sort_fastest_first(gpus);
  const DeviceCaps best = gpus.front();
  const std::string back_end = best.name.substr(0, best.name.find(':') + 1);
  std::erase_if(gpus, [&](const DeviceCaps& gpu) {
    return gpu.name != best.name &&
           (!gpu.name.starts_with(back_end) || gpu.shares_ram || best.shares_ram);
  });
  if (gpus.size() > max_gpus) gpus.resize(max_gpus);
  return gpus;
}

std::vector<DeviceCaps> chosen_gpus(const Node& node, const NodeCaps& caps,
                                    const std::set<std::string>& named_on_machine) {
  const DeviceChoice choice = DeviceChoice::parse(node.device);
  std::vector<std::string> names = choice.gpus;
  if (choice.best_found || names == std::vector<std::string>{"gpu"}) {
    const std::vector<DeviceCaps> found = found_gpus(caps, named_on_machine);
    if (!found.empty()) names.resize(choice.best_found ? found.size() : 1);
    for (std::size_t i = 0; i < std::min(names.size(), found.size()); ++i) names[i] = found[i].name;
  }
  std::vector<DeviceCaps> gpus;
  for (const std::string& name : std::set(names.begin(), names.end())) {
    const DeviceCaps& gpu = require_device(node, caps, name);
    const bool is_counted =
        !gpu.bus_id.empty() && std::ranges::contains(gpus, gpu.bus_id, &DeviceCaps::bus_id);
    if (!is_counted) gpus.push_back(gpu);
  }
  if (gpus.size() > max_gpus) {
    throw InputError("node {} names more than the limit of {} GPUs", node.address.text(), max_gpus);
  }
  if (const auto unified = std::ranges::find(gpus, true, &DeviceCaps::shares_ram);
      unified != gpus.end() && gpus.size() > 1) {
    throw InputError("node {} cannot use {} with another GPU, since it shares the CPU's RAM",
                     node.address.text(), unified->name);
  }
  sort_fastest_first(gpus);
  return gpus;
}

Host with_devices(const Node& node, const NodeCaps& caps,
                  const std::set<std::string>& named_on_machine) {
  Host host{.cpu = require_device(node, caps, "cpu"),
            .gpu_only = !DeviceChoice::parse(node.device).cpu};
  for (DeviceCaps& gpu : chosen_gpus(node, caps, named_on_machine)) {
    host.gpus.push_back({std::move(gpu)});
  }
  host.speed_in_company = caps.speed_in_company;
  host.threads = std::max(1, caps.threads);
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

bool is_cuda(const Host::Gpu& gpu) { return gpu.caps.name.starts_with("cuda:"); }

// Any two nodes may come to share a stage or pass a cache.
void reserve_for_nccl(const Cluster& cluster, std::vector<Host>& hosts) {
  for (Host& host : hosts) {
    if (host.gpus.size() != 1 || !is_cuda(host.gpus.front())) continue;
    Host::Gpu& own = host.gpus.front();
    const auto is_partner = [&](const Host& other) {
      return other.gpus.size() == 1 && is_cuda(other.gpus.front()) &&
             (cluster.nccl_between_machines || other.machine == host.machine) &&
             card_of(other, other.gpus.front().caps) != card_of(host, own.caps);
    };
    if (std::ranges::any_of(hosts, is_partner)) own.budget -= std::min(own.budget, nccl_bytes);
  }
}

}  // namespace

std::string card_of(const Host& host, const DeviceCaps& gpu) {
  const bool is_remote = gpu.bus_id.empty() && is_rpc_device(gpu.name) &&
                         !RpcDevice::parse(gpu.name).server.is_loopback();
  return is_remote ? gpu.name : host.machine + ' ' + (gpu.bus_id.empty() ? gpu.name : gpu.bus_id);
}

std::vector<Host> hosts_of(const Cluster& cluster, std::span<const NodeCaps> caps) {
  BATON_ASSERT(caps.size() == cluster.nodes.size());
  const auto machine_of = [&](std::size_t i) {
    return caps[i].machine.empty() ? fmt::format("node {}", i) : "machine " + caps[i].machine;
  };
  std::map<std::string, std::set<std::string>> named_gpus;  // by machine
  for (std::size_t i = 0; i < caps.size(); ++i) {
    if (cluster.nodes[i].role == NodeRole::draining) continue;
    const DeviceChoice choice = DeviceChoice::parse(cluster.nodes[i].device);
    named_gpus[machine_of(i)].insert_range(choice.gpus);
  }

  std::vector<Host> hosts(caps.size());
  std::map<std::pair<std::string, std::string>, std::vector<Claim>> claims;  // by machine and part
  for (std::size_t i = 0; i < hosts.size(); ++i) {
    const Node& node = cluster.nodes[i];
    if (node.role == NodeRole::draining) continue;
    const std::string machine = machine_of(i);
    Host& host = hosts[i] = with_devices(node, caps[i], named_gpus[machine]);

    host.machine = machine;
    claims[{machine, "ram"}].push_back({&host.ram_budget,
                                        ram_after_reserve(cluster, caps[i].ram_available_bytes),
                                        node.max_ram.value_or(unlimited)});
    for (auto& [gpu, budget] : host.gpus) {
      claims[{"", card_of(host, gpu)}].push_back({&budget, gpu.free_bytes});
    }
    host.is_sent_weights = caps[i].is_sent_weights;
    if (caps[i].has_checkpoint) {
      host.disk_budget = unlimited;
    } else {
      // A full disk breaks other programs, so a tenth stays free.
      claims[{machine, "disk"}].push_back({&host.disk_budget, caps[i].disk_free_bytes / 10 * 9});
    }
  }
  for (auto& [part, claimants] : claims) divide(claimants);
  reserve_for_nccl(cluster, hosts);
  return hosts;
}

}  // namespace baton
