#pragma once

// From a cluster file to the nodes that a command works with.

#include "runtime/launch/launcher.hpp"

namespace baton::cli {

inline constexpr const char* version_text = "baton " BATON_VERSION;

// Reads the file and its retirements, adds the nodes that it or a Slurm job names, and shows its
// notes. It contacts no node.
Cluster read_named_nodes(const std::string& path);

// Also adds the workers that discovery finds.
Cluster read_cluster(const std::string& path);

// Likewise, having started the workers that are missing where it can. A `model` from the command
// line replaces the file's.
Cluster start_cluster(const std::string& path, const std::string& model = {});

// Adds what discovery finds. Throws Error if there is then no node.
void discover(Cluster& cluster);

}  // namespace baton::cli
