#pragma once

// The steps that several commands take before their own work.

#include <string>

#include "cli/nodes.hpp"
#include "runtime/pipeline/survey.hpp"

namespace baton::cli {

// The cluster's GGUF or manifest, downloaded and imported first if need be.
std::filesystem::path model_file(const Cluster& cluster);

// Loopback nodes get workers from this very program.
FleetOptions fleet_options();

// Measurements are kept in the user's cache.
ClusterProbeOptions probe_options(bool refresh);

// A cluster of assumed nodes contacts nothing, and so needs no key.
ClusterKey key_for(const Cluster& cluster);

// Prices the cluster's model, measures its nodes and plans.
Survey survey_cluster(const Cluster& cluster, bool refresh);

// Shows, on standard error, the plan that is about to run.
void say_running(const Plan& plan);

}  // namespace baton::cli
