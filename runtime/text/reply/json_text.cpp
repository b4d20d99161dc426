#include "runtime/text/reply/json_text.hpp"

#include <nlohmann/json.hpp>

#include "base/text.hpp"
#include "runtime/text/jinja/printing.hpp"

namespace baton {

std::string escaped_for_json(std::string_view text) {
  std::string out;
  for (const char& byte : text) out += jinja::json_escaped({&byte, 1});
  return out;
}

// The templates write values as Python does, so the models do too.
std::string as_json(std::string_view value) {
  const std::string_view word = trim(value);
  if (word == "True" || word == "False") return lower_case(word);
  if (word == "None") return "null";
  return nlohmann::json::accept(word) ? std::string(word) : '"' + escaped_for_json(value) + '"';
}

}  // namespace baton
