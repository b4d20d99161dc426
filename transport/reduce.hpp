#pragma once

#include "transport/collectives.hpp"

namespace baton {

// Sets each number of `result` from those of `left` and `right`, either of which it may be.
void reduce(Scalar type, Reduction how, std::span<const std::byte> left,
            std::span<const std::byte> right, std::span<std::byte> result);

}  // namespace baton
