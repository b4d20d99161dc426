#pragma once

#include "base/units.hpp"

namespace baton {

// The bytes a second at which these threads read a buffer of that size, over and over. Unlike a
// kernel's timing it never pauses, so it shows what workers on one machine take from each other.
double stream_memory(int threads, Bytes bytes, Seconds duration);

}  // namespace baton
