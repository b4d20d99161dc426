#pragma once

// What each fuzz target defines, for either driver to call.

#include <string>
#include <string_view>
#include <vector>

namespace baton::fuzz {

// Inputs to start from.
std::vector<std::string> seeds();

// Throws Error to refuse the input. Any other exception is a finding, as is a failed assertion.
void consume(std::string_view input);

}  // namespace baton::fuzz
