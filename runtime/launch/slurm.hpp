#pragma once

#include <memory>

#include "base/subprocess.hpp"
#include "planner/cluster.hpp"
#include "transport/cluster_key.hpp"

namespace baton {

bool is_in_slurm_job();

// Adds a node for each host of the job. The port is [discover]'s, or else one that follows from the
// job's id, so that jobs on one host do not collide. Throws Error.
void add_slurm_nodes(Cluster& cluster);

// Starts `program worker` on every host of the job, as one step, and returns once all listen. They
// end with the result, or with this process. Every host must have the program at that path.
std::unique_ptr<Subprocess> start_slurm_workers(const std::filesystem::path& program,
                                                const Cluster& cluster, const ClusterKey& key);

}  // namespace baton
