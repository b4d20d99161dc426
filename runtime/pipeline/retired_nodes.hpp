#pragma once

// The nodes that `baton retire` has taken out of a cluster. They are kept apart from the user's
// cluster file, in one state file for each.

#include "planner/cluster.hpp"

namespace baton {

// Throws InputError for a damaged file, which is left as it is.
std::vector<Address> read_retirements(const std::filesystem::path& cluster_file);

// Sets Node::retired from that.
void mark_retirements(Cluster& cluster);

// Replaces the list, whole or not at all.
void write_retirements(const std::filesystem::path& cluster_file,
                       const std::vector<Address>& retired);

}  // namespace baton
