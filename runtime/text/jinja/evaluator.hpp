#pragma once

#include "runtime/text/jinja/parser.hpp"

namespace baton::jinja {

// Throws InputError, leaving in `line` where it happened.
Text evaluate(const Node& body, Scope variables, int& line);

}  // namespace baton::jinja
