#pragma once

// The steps that several commands take before their own work.

#include <string>

#include "planner/fitted.hpp"
#include "planner/model_cost.hpp"
#include "runtime/pipeline/fleet.hpp"

namespace baton::cli {

// Reads a cluster file and shows its notes. A `model` from the command line replaces the file's.
Cluster read_cluster(const std::string& path, const std::string& model = {});

// The cluster's GGUF or manifest, downloaded and imported first if need be.
std::filesystem::path model_file(const Cluster& cluster);

// Loopback nodes get workers from this very program.
FleetOptions fleet_options();

// What each node can do. A cluster of assumed nodes needs no key and contacts nothing.
std::vector<NodeCaps> probe_cluster(const Cluster& cluster, const std::filesystem::path& model);

// Shows, on standard error, the plan that is about to run.
void say_running(const Plan& plan);

// All that a plan is made from.
struct Survey {
  explicit Survey(Cluster surveyed);

  Plan plan() const;  // throws Error if the model does not fit

  Cluster cluster;
  ModelCost model;
  Workload workload;
  std::vector<NodeCaps> caps;
};

}  // namespace baton::cli
