#pragma once

#include <cstdint>

namespace baton {

using Token = std::int32_t;

}  // namespace baton
