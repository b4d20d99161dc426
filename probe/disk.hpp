#pragma once

#include <filesystem>

#include "base/units.hpp"

namespace baton {

// Both take a file or a folder, or else the nearest parent that exists.

Bytes free_disk_bytes(const std::filesystem::path& place);

// Bytes a second of scattered reads, made as paging makes them: of `place` if it is a big
// enough file, else of a temporary one beside it. 0 if there is none and none can be written.
double uncached_read_rate(const std::filesystem::path& place, Seconds duration);

}  // namespace baton
