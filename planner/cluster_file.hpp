#pragma once

#include <filesystem>

#include "planner/cluster.hpp"

namespace baton {

enum class NodeList { required, optional };  // a [discover] table counts as one

// Throws InputError naming the file, line, key and value. Contacts nothing and opens no model.
Cluster read_cluster_file(const std::filesystem::path& path, NodeList nodes = NodeList::required);

// Throws InputError for what ssh could take for an option.
std::string parse_ssh_host(std::string_view text);

}  // namespace baton
