#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "base/units.hpp"

namespace baton {

// What Linux says of this process's share of the machine. `root` is where /proc and /sys are.

// RAM that can be taken without swapping, within every enclosing cgroup's limit.
Bytes available_ram(const std::filesystem::path& root = "/");

// The CPUs this process may run on.
std::vector<int> allowed_cpus();

// How many compute threads pay off on `cpus`: their physical cores, within any cgroup's quota.
int useful_threads(const std::vector<int>& cpus, const std::filesystem::path& root = "/");

std::string host_name();

// The same for all processes of one running machine or container.
std::string machine_identity();

// The RAM that this process holds.
Bytes resident_bytes();

// Gives the system what the allocator has freed but kept.
void return_free_memory();

// Stops the allocator from keeping large freed blocks, so that a process holds only what it uses.
// It is for a program to call, not a library.
void return_large_blocks_at_once();

}  // namespace baton
