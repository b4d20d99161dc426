#pragma once

#include <functional>
#include <string_view>

#include "base/units.hpp"

namespace baton {

// Called often, on the caller's thread, with steps such as "downloading model.safetensors". A step
// that succeeds ends with done == total. A total of 0 marks a step that has no measure, such as
// waiting for another process. May be empty, and may throw to cancel the work.
using Progress = std::function<void(std::string_view what, Bytes done, Bytes total)>;

}  // namespace baton
