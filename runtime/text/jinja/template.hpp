#pragma once

#include <nlohmann/json_fwd.hpp>

#include "runtime/text/jinja/value.hpp"

namespace baton::jinja {

// A Jinja template, run as transformers runs chat templates. Copies are cheap, and any number of
// threads may use one at once. Whatever goes wrong is an InputError that names the line.
class Template {
 public:
  explicit Template(std::string_view source);

  // `variables` is a dict with strings as keys.
  Text render(const Value& variables) const;

 private:
  std::shared_ptr<const Node> body_;
};

// All of its strings, keys included, have this origin. Throws InputError if it nests too deeply.
Value value_from_json(const nlohmann::ordered_json& json, Origin origin);

}  // namespace baton::jinja
