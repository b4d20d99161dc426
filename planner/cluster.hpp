#pragma once

// What a cluster file says, as plain data. docs/cluster-file.md describes each setting.

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "base/address.hpp"
#include "base/subnet.hpp"
#include "base/units.hpp"
#include "planner/layer_range.hpp"
#include "planner/node_caps.hpp"
#include "planner/tensor_index.hpp"
#include "planner/workload.hpp"

namespace baton {

enum class Policy { automatic, ram_balanced, throughput, manual };
enum class Objective { latency, throughput, memory };
enum class OnUnknownCache { fail, assume, ignore };
// No file gives the last: such a node keeps its part of its machine while the other pool is
// planned.
enum class NodeRole { active, standby, draining, in_other_pool };
enum class HopPrecision { f32, f16, bf16 };

inline constexpr int max_threads = 512;  // of one node
inline constexpr Seconds least_failure_timeout{0.2};
inline constexpr Seconds most_failure_timeout{600};

struct Node {
  Address address;
  std::string ckpt_dir;  // on that node, as written; empty if not given
  std::string device;    // such as "cuda:1" or "cuda+cpu"; empty for the best found
  HopPrecision precision = HopPrecision::f32;  // of the hidden states it sends
  std::optional<int> threads;
  std::optional<Bytes> max_ram;
  std::optional<Bytes> cache_quota;  // of disk, for the weights that it is sent
  std::optional<LayerRange> layers;  // pins its stage
  NodeRole role = NodeRole::active;
  std::optional<Address> standby_for;
  bool retired = false;  // by `baton retire`, and not by the file

  // From [node.assume]. Such a node is planned for and never contacted.
  std::optional<NodeCaps> assumed;
  std::optional<double> link_delay_seconds;
  std::optional<double> link_bytes_per_second;

  std::string ssh;               // what to give ssh, to start its worker; empty if not given
  std::vector<Address> aliases;  // at which discovery also found its worker
  bool is_discovered = false;

  std::string group;  // active nodes with the same one share a stage; empty for none
  Phase phase = Phase::unset;

  bool drives_rpc() const;
  bool is_at(const Address& some) const {
    return address == some || std::ranges::contains(aliases, some);
  }
};

inline constexpr std::uint16_t default_port = 9100;

struct Discovery {
  std::vector<std::string> ssh_hosts;
  std::optional<Subnet> subnet;
  std::optional<std::uint16_t> port;
  Seconds timeout{1};  // for each address of the subnet
  Node pattern;        // the settings of the nodes that are found
};

struct Cluster {
  std::string model;             // as written; empty if not given
  std::filesystem::path file;    // that it was read from, if any
  std::filesystem::path folder;  // what relative paths start from
  std::optional<std::uint64_t> rng_seed;
  std::optional<int> experts_used;
  Seconds failure_timeout{5};  // how long a node may be silent

  Workload workload;             // as asked for; plan and run with workload_for()
  bool default_context = false;  // nobody chose the context, so the model may shorten it

  bool default_streams = false;  // nobody chose them, so a server may take more

  // RAM left free on each machine. By default a tenth of what is available, and at most 1 GB.
  std::optional<Bytes> reserve_ram;
  Policy policy = Policy::automatic;
  bool forms_groups = true;  // besides those that the nodes name
  bool nccl_between_machines = false;
  std::optional<Objective> optimize;  // by default latency for one stream, else throughput
  std::optional<double> hop_seconds;
  std::optional<Bytes> cache_bytes_per_layer_token;
  OnUnknownCache on_unknown_cache = OnUnknownCache::fail;
  std::vector<TensorType> precision_ladder;  // tried in order if the model does not fit as stored

  std::vector<Node> nodes;
  Discovery discovery;
  std::vector<std::string> notes;  // for the user: settings that were read but have no effect

  // The node's place in `nodes`. Throws InputError listing the known addresses.
  std::size_t index_of(const Address& address) const;
};

inline bool has_active_node(const Cluster& cluster) {
  return std::ranges::contains(cluster.nodes, NodeRole::active, &Node::role);
}

// The active nodes that share a stage with this one, in the file's order, or else the node alone.
std::vector<std::size_t> group_of(const Cluster& cluster, std::size_t node);

// An active node that is alone, or the first of its group. It stands for the group in the search.
bool heads_a_stage(const Cluster& cluster, std::size_t node);

// The cluster's workload, made consistent with itself and with this model.
Workload workload_for(const Cluster& cluster, const TensorIndex& index);

// Marks a node as draining. `successor`, if given, takes over its pin, group and other standbys;
// without one, those standbys are free to back any stage.
void drain(Cluster& cluster, std::size_t node, std::optional<std::size_t> successor);

// The cluster once each draining node's first standby has taken its place.
Cluster with_standbys_promoted(Cluster cluster);

}  // namespace baton
