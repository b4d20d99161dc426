#pragma once

#include "runtime/text/jinja/value.hpp"

namespace baton::jinja {

// As Python's str().
void print(const Value& value, Text& out);
Text printed(const Value& value);

struct JsonStyle {
  bool ensure_ascii = false;
  bool sort_keys = false;
  std::optional<Text> indent;
  Text item_separator{", "};
  Text key_separator{": "};
};

// As Python's json.dumps().
Text to_json(const Value& value, const JsonStyle& style);

// A character as it stands in a JSON string.
std::string json_escaped(std::string_view character, bool ensure_ascii = false);

// As markupsafe's escape().
Text html_escaped(const Value& value);

}  // namespace baton::jinja
