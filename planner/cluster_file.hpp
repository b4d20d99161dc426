#pragma once

#include <filesystem>

#include "planner/cluster.hpp"

namespace baton {

// Throws InputError naming the file, line, key and value. Contacts nothing and opens no model.
Cluster read_cluster_file(const std::filesystem::path& path);

}  // namespace baton
