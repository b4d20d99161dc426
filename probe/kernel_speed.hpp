#pragma once

#include <span>

#include "base/units.hpp"
#include "planner/kernel.hpp"
#include "probe/backend.hpp"

namespace baton {

struct KernelSpeeds {
  KernelTimes times;
  bool was_busy = false;  // something else took a large share of the device
};

// Times each kernel that the device can run, in about `duration` together. Whatever slows the
// device meanwhile, such as other programs or a CPU quota, is in the figures.
KernelSpeeds time_kernels(const Backend& backend, int threads, std::span<const Kernel> kernels,
                          Seconds duration);

}  // namespace baton
