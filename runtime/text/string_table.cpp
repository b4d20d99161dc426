#include "runtime/text/string_table.hpp"

#include <bit>
#include <functional>

namespace baton {

StringTable::StringTable(std::span<const std::string> strings)
    : slots_(std::bit_ceil(2 * strings.size() + 1), -1) {
  std::size_t length = 0;
  for (const std::string& string : strings) length += string.size();
  text_.reserve(length);
  offsets_.reserve(strings.size() + 1);
  offsets_.push_back(0);
  for (const std::string& string : strings) {
    std::int32_t& slot = slots_[slot_of(string)];
    if (slot < 0) slot = static_cast<std::int32_t>(size());
    text_ += string;
    offsets_.push_back(text_.size());
  }
}

std::size_t StringTable::slot_of(std::string_view text) const {
  const std::size_t mask = slots_.size() - 1;
  std::size_t slot = std::hash<std::string_view>{}(text)&mask;
  while (slots_[slot] >= 0 && (*this)[slots_[slot]] != text) slot = (slot + 1) & mask;
  return slot;
}

std::optional<std::int32_t> StringTable::find(std::string_view text) const {
  const std::int32_t index = slots_[slot_of(text)];
  return index < 0 ? std::nullopt : std::optional(index);
}

}  // namespace baton
