#pragma once

#include "base/units.hpp"
#include "probe/backend.hpp"

namespace baton {

// Each runs ggml's matrix product on the device for about `duration`, and takes the median pass.

// On Q4_K weights and a prompt-sized batch.
double measure_gflops(const Backend& backend, Seconds duration);

// Bytes a second at which one token's product streams F32 weights from memory.
double measure_memory_rate(const Backend& backend, int threads, Seconds duration);

}  // namespace baton
