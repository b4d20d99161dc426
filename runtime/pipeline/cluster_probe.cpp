#include "runtime/pipeline/cluster_probe.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>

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
  return fmt::format("{} {}, {} threads on {}, {}", place(node), worker.build, fleet_.threads(node),
                     worker.cpus, disk);
}

void ClusterProbe::measure_nodes(const std::vector<std::size_t>& nodes,
                                 const std::vector<Kernel>& kernels, std::vector<NodeCaps>& caps) {
  const auto ask = [&](const std::vector<std::size_t>& asked, Seconds duration) {
    for (const std::size_t node : asked) {
      fleet_.send(node, Probe{fleet_.location_for(node, model_file_), fleet_.threads(node),
                              duration.count(), kernels});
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
  measure_links(caps);
  measure_coordinator_delays(caps);
  cache_.save();
  return caps;
}

}  // namespace baton
