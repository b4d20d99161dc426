#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "planner/metadata.hpp"

namespace baton {

// The metadata under the architecture's own prefix, as one layer sees it. Each getter throws
// InputError naming the key.
struct Settings {
  const Metadata& metadata;
  int layer = 0;

  std::string key(std::string_view name) const;
  bool has(std::string_view name) const { return metadata.values.contains(key(name)); }

  // At least 1.
  std::int64_t count(std::string_view name, std::optional<std::int64_t> usual = {}) const;
  std::int64_t count_or_zero(std::string_view name) const;

  // Converters write 0 for a setting that is not in use, so that gives `usual` too.
  float real(std::string_view name, float usual) const;

  bool flag(std::string_view name, bool usual) const { return metadata.get_or(key(name), usual); }

  [[noreturn]] void refuse(std::string_view name, std::string_view why) const;
};

}  // namespace baton
