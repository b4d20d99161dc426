#pragma once

#include <filesystem>
#include <fstream>
#include <string>
#include <string_view>

#include "base/text.hpp"

namespace baton {

// The rest of the first line of a /proc or /sys file that starts with `key`, trimmed. Empty if
// there is no such line or file, which is common and no error.
inline std::string system_value(const std::filesystem::path& file, std::string_view key = "") {
  std::ifstream lines(file);
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with(key)) return std::string(trim(std::string_view(line).substr(key.size())));
  }
  return {};
}

}  // namespace baton
