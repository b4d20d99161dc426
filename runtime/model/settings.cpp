#include "runtime/model/settings.hpp"

#include <cmath>

#include "planner/blocks.hpp"

namespace baton {

std::string Settings::key(std::string_view name) const { return architecture_key(metadata, name); }

std::int64_t Settings::count(std::string_view name, std::optional<std::int64_t> usual) const {
  const std::int64_t value = architecture_count(metadata, name, layer).value_or(usual.value_or(0));
  if (value < 1) throw InputError("the model's '{}' is missing or zero", key(name));
  return value;
}

std::int64_t Settings::count_or_zero(std::string_view name) const {
  return architecture_count(metadata, name, layer).value_or(0);
}

float Settings::real(std::string_view name, float usual) const {
  const auto value = static_cast<float>(metadata.get_or(key(name), 0.0));
  if (!std::isfinite(value) || value < 0) {
    throw InputError("the model's '{}' is {}, which is out of range", key(name), value);
  }
  return value > 0 ? value : usual;
}

void Settings::refuse(std::string_view name, std::string_view why) const {
  throw InputError("cannot run this model: its '{}' {}", key(name), why);
}

}  // namespace baton
