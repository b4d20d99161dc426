#pragma once

// From the values that models write outside JSON to JSON.

#include <string>
#include <string_view>

namespace baton {

// As it stands in a JSON string. It may be part of a character.
std::string escaped_for_json(std::string_view text);

// JSON as it is, Python's constants as JSON's, and anything else as a string.
std::string as_json(std::string_view value);

}  // namespace baton
