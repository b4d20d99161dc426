#pragma once

#include <vector>

#include "runtime/model/tensor_source.hpp"
#include "runtime/text/token.hpp"

namespace baton::testing {

// A SeededModel's logits at every position, from plain loops in double precision. It shares
// nothing with the runtime but the file reader.
std::vector<float> reference_logits(const TensorSource& source, const std::vector<Token>& tokens);

}  // namespace baton::testing
