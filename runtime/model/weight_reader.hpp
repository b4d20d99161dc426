#pragma once

#include <stop_token>
#include <vector>

#include "base/progress.hpp"
#include "runtime/model/weight_group.hpp"

namespace baton {

// Fills allocated weights from `source`, converting and repacking on up to `threads` threads.
// `progress` counts the file's bytes. Throws Error if a read fails or `stop` is requested.
void read_weights(const TensorSource& source, std::vector<Weight> weights, int threads,
                  const std::stop_token& stop, const Progress& progress);

}  // namespace baton
