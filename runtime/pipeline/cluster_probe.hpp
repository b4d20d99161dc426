#pragma once

#include "runtime/pipeline/fleet.hpp"
#include "runtime/pipeline/probe_cache.hpp"

namespace baton {

struct ClusterProbeOptions {
  std::filesystem::path cache_file;  // empty to keep nothing
  bool refresh = false;              // measure again what the cache knows
  Seconds duration{1.8};             // for each node
};

// Measures a fleet's nodes and the links between them, as far as the cache does not know them.
// Machines are measured at once, and workers that share one in turn.
class ClusterProbe {
 public:
  // `model_file`, if known, says which disk to measure.
  explicit ClusterProbe(Fleet& fleet, const ClusterProbeOptions& options = {},
                        std::filesystem::path model_file = {});

  // One entry for each node of the cluster, with times for `kernels`.
  std::vector<NodeCaps> measure(const std::vector<Kernel>& kernels = {});

  // Likewise for one node, without timing the others, which may be running stages.
  NodeCaps measure_one(std::size_t node, const std::vector<Kernel>& kernels);

  Seconds age_of_figures() const { return cache_.age(); }

 private:
  std::string place(std::size_t node) const;
  std::string node_key(std::size_t node) const;
  std::string link_key(std::size_t from, std::size_t to) const;
  std::vector<NodeCaps> measure(const std::vector<std::size_t>& nodes,
                                const std::vector<Kernel>& kernels);
  void measure_nodes(const std::vector<std::size_t>& nodes, const std::vector<Kernel>& kernels,
                     std::vector<NodeCaps>& caps);
  void measure_company(const std::vector<std::size_t>& workers, bool may_run,
                       std::vector<NodeCaps>& caps);
  void measure_links(std::vector<NodeCaps>& caps);
  void measure_coordinator_delays(std::vector<NodeCaps>& caps);

  Fleet& fleet_;
  ClusterProbeOptions options_;
  std::filesystem::path model_file_;
  ProbeCache cache_;
};

}  // namespace baton
