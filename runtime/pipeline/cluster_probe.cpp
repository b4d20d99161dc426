#include "runtime/pipeline/cluster_probe.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <set>

#include "planner/device_choice.hpp"
#include "probe/host.hpp"
#include "probe/link_sample.hpp"
#include "runtime/pipeline/link_meter.hpp"
#include "transport/can_call.hpp"

namespace baton {
namespace {

// A dead worker is noticed within the network's timeout. This bounds one that lives but is stuck.
constexpr Seconds probe_timeout{600};

// Takes from `waiting` as many pairs as can run at once without any machine being in two.
std::vector<NodePair> take_round(const Fleet& fleet, std::vector<NodePair>& waiting) {
  std::set<std::string> busy;
  std::vector<NodePair> round;
  std::erase_if(waiting, [&](const NodePair& pair) {
    const std::string& from = fleet.welcome(pair.first).machine;
    const std::string& to = fleet.welcome(pair.second).machine;
    if (busy.contains(from) || busy.contains(to)) return false;
    busy.insert({from, to});
    round.push_back(pair);
    return true;
  });
  return round;
}

std::vector<std::string> rpc_devices(const Fleet& fleet, std::size_t node) {
  return DeviceChoice::parse(fleet.cluster().nodes[node].device).rpc_devices();
}

// By machine, the workers that may come to be in a group.
std::map<std::string, std::vector<std::size_t>> possible_partners(const Fleet& fleet) {
  const Cluster& cluster = fleet.cluster();
  std::map<std::string, std::vector<std::size_t>> workers;
  for (const std::size_t node : fleet.nodes()) {
    const Node& settings = cluster.nodes[node];
    const bool is_free =
        cluster.forms_groups && cluster.policy == Policy::automatic && !settings.layers;
    if (settings.role == NodeRole::active && (is_free || !settings.group.empty()))
      workers[fleet.welcome(node).machine].push_back(node);
  }
  return workers;
}

std::vector<std::size_t> senders(const std::vector<NodePair>& pairs) {
  std::vector<std::size_t> nodes(pairs.size());
  std::ranges::transform(pairs, nodes.begin(), &NodePair::first);
  return nodes;
}

// What a worker holds for an earlier plan is there for the next.
void count_as_free(NodeCaps& caps, const StageStatus& stage) {
  const Bytes in_ram = std::min(stage.planned_bytes, stage.resident_bytes);
  caps.ram_available_bytes += in_ram;
  for (DeviceCaps& device : caps.devices) {
    const auto held = stage.planned_gpu_bytes.find(device.name);
    if (device.shares_ram) {
      device.free_bytes += in_ram;
    } else if (held != stage.planned_gpu_bytes.end() &&
               stage.state != StageStatus::State::loading) {
      device.free_bytes += held->second;
    }
  }
}

}  // namespace

ClusterProbe::ClusterProbe(Fleet& fleet, const ClusterProbeOptions& options,
                           std::filesystem::path model_file)
    : fleet_(fleet),
      options_(options),
      model_file_(std::move(model_file)),
      cache_(options.cache_file) {
  if (!options_.refresh) return;
  for (const std::size_t node : fleet_.nodes()) cache_.forget(place(node));
}

// Starts the key of everything measured at or from this node.
// The workers that this process starts are all alike, so with a cache one of them stands for all.
std::string ClusterProbe::place(std::size_t node) const {
  const bool alike = fleet_.started(node) && !options_.cache_file.empty();
  return fmt::format("{} on {}:", alike ? "local" : fleet_.name(node), fleet_.welcome(node).host);
}

std::string ClusterProbe::link_key(std::size_t from, std::size_t to) const {
  return fmt::format("{} to {}", place(from), place(to));
}

std::string ClusterProbe::node_key(std::size_t node) const {
  const Welcome& worker = fleet_.welcome(node);
  const ModelLocation model = fleet_.location_for(node, model_file_);
  const auto disk = model.ckpt_dir.empty()
                        ? std::filesystem::path(model.path).parent_path().string()
                        : model.ckpt_dir;
  return fmt::format("{} {}, {} threads on {}, {}{}", place(node), worker.build,
                     fleet_.threads(node), worker.cpus, disk,
                     fmt::join(rpc_devices(fleet_, node), ""));
}

void ClusterProbe::measure_nodes(const std::vector<std::size_t>& nodes,
                                 const std::vector<Kernel>& kernels, std::vector<NodeCaps>& caps) {
  const auto ask = [&](const std::vector<std::size_t>& asked, Seconds duration) {
    for (const std::size_t node : asked) {
      fleet_.send(node, Probe{fleet_.location_for(node, model_file_), fleet_.threads(node),
                              duration.count(), kernels, rpc_devices(fleet_, node)});
    }
    return fleet_.gather<NodeCaps>(asked, probe_timeout);
  };
  std::set<std::string> taken;
  std::vector<NodePair> waiting;
  for (const std::size_t node : nodes) {
    const std::string key = node_key(node);
    if (taken.insert(key).second && !cache_.knows(key, kernels)) waiting.emplace_back(node, node);
  }
  while (!waiting.empty()) {
    for (const auto& [node, measured] :
         ask(senders(take_round(fleet_, waiting)), options_.duration)) {
      cache_.add_speeds(node_key(node), measured);
    }
  }
  for (const std::size_t node : fleet_.nodes()) fleet_.send(node, AskStatus{});
  const auto stages = fleet_.gather<StageStatus>(fleet_.nodes(), probe_timeout);
  for (auto& [node, fresh] : ask(nodes, Seconds(0))) {
    for (const auto& [other, stage] : stages) {
      if (fleet_.welcome(other).machine == fleet_.welcome(node).machine)
        count_as_free(fresh, stage);
    }
    caps[node] = cache_.steadied(node_key(node), std::move(fresh));
  }
}

// Workers that share a machine's memory or cores gain less from a group than their own speeds say.
// Each reads as much as its share of the model would be, alone and then beside the others.
void ClusterProbe::measure_company(const std::vector<std::size_t>& workers, bool may_run,
                                   std::vector<NodeCaps>& caps) {
  std::error_code absent;
  Bytes bytes = 256 * megabyte;
  if (model_file_.extension() == ".gguf")
    bytes =
        std::min<Bytes>(bytes, std::filesystem::file_size(model_file_, absent) / workers.size());
  for (const std::size_t node : workers)
    bytes = std::min(bytes, fleet_.cluster().nodes[node].max_ram.value_or(
                                caps[node].ram_available_bytes / workers.size()) /
                                4);
  bytes = std::bit_floor(std::max<Bytes>(bytes, 2 * megabyte));

  const auto rates = [&](const std::vector<std::size_t>& at_once) {
    for (const std::size_t node : at_once)
      fleet_.send(node, StreamMemory{fleet_.threads(node), bytes, options_.duration.count() / 12});
    return fleet_.gather<LinkCaps>(at_once, probe_timeout);
  };
  const auto key = [&](std::size_t node, std::size_t company) {
    return fmt::format("{}, {} bytes, {} at once", node_key(node), bytes, company);
  };
  const auto is_known = [&](std::size_t node) {
    return cache_.link(key(node, workers.size())).has_value();
  };
  if (may_run && !std::ranges::all_of(workers, is_known)) {
    for (const auto& [node, rate] : rates(workers))
      cache_.add_link(key(node, workers.size()), rate);
    std::set<std::string> taken;
    for (const std::size_t node : workers) {
      if (taken.insert(key(node, 1)).second) cache_.add_link(key(node, 1), rates({node}).at(node));
    }
  }
  for (const std::size_t node : workers) {
    const auto alone = cache_.link(key(node, 1));
    const auto together = cache_.link(key(node, workers.size()));
    const double least = 1.0 / workers.size();
    caps[node].speed_in_company =
        alone && together && alone->bytes_per_second > 0
            ? std::clamp(together->bytes_per_second / alone->bytes_per_second, least, 1.0)
            : least;
  }
}

void ClusterProbe::measure_links(std::vector<NodeCaps>& caps) {
  const std::vector<std::size_t> nodes = fleet_.nodes();
  const auto address = [&](std::size_t node) { return fleet_.cluster().nodes[node].address; };
  const auto call_for = [&](const NodePair& sample) {
    const auto [from, to] = NodePair(nodes[sample.first], nodes[sample.second]);
    return can_call(address(from), address(to)) ? NodePair(from, to) : NodePair(to, from);
  };
  std::set<std::string> taken;
  std::vector<NodePair> waiting;
  for (const NodePair& sample : links_to_measure(nodes.size())) {
    const NodePair call = call_for(sample);
    const std::string key = link_key(call.first, call.second);
    if (taken.insert(key).second && !cache_.link(key)) waiting.push_back(call);
  }
  while (!waiting.empty()) {
    const std::vector<NodePair> round = take_round(fleet_, waiting);
    for (const auto& [from, to] : round) fleet_.send(from, MeasureLink{address(to)});
    const auto measured = fleet_.gather<LinkCaps>(senders(round), probe_timeout);
    for (const auto& [from, to] : round) {
      // A link that is down is tried again next time.
      if (measured.at(from).bytes_per_second > 0)
        cache_.add_link(link_key(from, to), measured.at(from));
    }
  }

  LinkMatrix links(caps.size(), LinkMatrix::value_type(caps.size()));
  for (const NodePair& sample : links_to_measure(nodes.size())) {
    const auto [from, to] = call_for(sample);
    links[nodes[sample.first]][nodes[sample.second]] =
        cache_.link(link_key(from, to)).value_or(LinkCaps{});
  }
  estimate_links(links);
  for (const std::size_t node : nodes) caps[node].links = std::move(links[node]);
}

void ClusterProbe::measure_coordinator_delays(std::vector<NodeCaps>& caps) {
  const std::string here = host_name();
  for (const std::size_t node : fleet_.nodes()) {
    const std::string key = fmt::format("{} from {}", place(node), here);
    if (!cache_.link(key)) {
      std::vector<Seconds> round_trips(pings_per_link);
      std::ranges::generate(round_trips, [&] {
        const Instant start = Clock::now();
        fleet_.send(node, Ping{});
        fleet_.gather<Pong>({node}, probe_timeout);
        return Clock::now() - start;
      });
      cache_.add_link(key, {delay_from_round_trips(round_trips)});
    }
    caps[node].coordinator_delay_seconds = cache_.link(key)->delay_seconds;
  }
}

std::vector<NodeCaps> ClusterProbe::measure(const std::vector<Kernel>& kernels) {
  return measure(fleet_.nodes(), kernels);
}

NodeCaps ClusterProbe::measure_one(std::size_t node, const std::vector<Kernel>& kernels) {
  return measure({node}, kernels)[node];
}

std::vector<NodeCaps> ClusterProbe::measure(const std::vector<std::size_t>& nodes,
                                            const std::vector<Kernel>& kernels) {
  std::vector<NodeCaps> caps;
  caps.reserve(fleet_.cluster().nodes.size());
  for (const Node& node : fleet_.cluster().nodes) caps.push_back(node.assumed.value_or(NodeCaps{}));
  if (nodes.empty()) return caps;
  measure_nodes(nodes, kernels, caps);
  for (const auto& [machine, workers] : possible_partners(fleet_)) {
    if (workers.size() > 1 && !kernels.empty())
      measure_company(workers, nodes == fleet_.nodes(), caps);
  }
  for (const std::size_t node : nodes) caps[node].phase = fleet_.welcome(node).phase;
  measure_links(caps);
  measure_coordinator_delays(caps);
  cache_.save();
  return caps;
}

}  // namespace baton
