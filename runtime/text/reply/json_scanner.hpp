#pragma once

#include <string>

#include "runtime/text/jinja/printing.hpp"

namespace baton {

// Finds where a JSON value ends, by its quotes and brackets alone.
class JsonScanner {
 public:
  // False if the byte is beyond the value. Otherwise appends it to `out`, escaped if it is a line
  // break or the like within a string, which models often write raw.
  bool take(char c, std::string& out) {
    if (complete_) return false;
    if (in_string_) {
      const bool is_raw = !escaped_ && static_cast<unsigned char>(c) < ' ';
      out += is_raw ? jinja::json_escaped({&c, 1}) : std::string(1, c);
      in_string_ = escaped_ || c != '"';
      escaped_ = !escaped_ && c == '\\';
      complete_ = !in_string_ && depth_ == 0;
      return true;
    }
    const bool closes = c == '}' || c == ']';
    // "<" is the closing tag, come before the last bracket.
    if (c == '<' || (depth_ == 0 && (closes || c == ','))) return false;
    if (c == '{' || c == '[') ++depth_;
    complete_ = closes && --depth_ == 0;
    in_string_ = c == '"';
    out += c;
    return true;
  }

  bool is_complete() const { return complete_; }

 private:
  std::size_t depth_ = 0;
  bool in_string_ = false;
  bool escaped_ = false;
  bool complete_ = false;
};

}  // namespace baton
