#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace baton::testing {

enum class PlantedBug {
  none,
  skipped_steps_vanish,  // a worker does not take a step that an earlier one skipped
  last_row_not_copied,   // a piece of cache loses its last position
};

// How often each kind of thing happened.
using Tally = std::map<std::string, std::int64_t>;

// Runs the cluster, requests and faults that follow from the seed, then heals everything. Throws
// Error at the first broken promise. With `traced`, tells the story on standard error.
void simulate(std::uint64_t seed, Tally& tally, PlantedBug bug = PlantedBug::none,
              bool traced = false);

}  // namespace baton::testing
