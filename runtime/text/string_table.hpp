#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace baton {

// A fixed list of strings that is searched by text. It makes three allocations where a standard
// map makes one per string, because building it delays a model's first token.
class StringTable {
 public:
  explicit StringTable(std::span<const std::string> strings);

  std::size_t size() const { return offsets_.size() - 1; }

  std::string_view operator[](std::size_t index) const {
    return std::string_view(text_).substr(offsets_[index], offsets_[index + 1] - offsets_[index]);
  }

  // The index of the first string equal to `text`.
  std::optional<std::int32_t> find(std::string_view text) const;

 private:
  // The slot that holds `text`, or the free one where it belongs.
  std::size_t slot_of(std::string_view text) const;

  std::string text_;
  std::vector<std::size_t> offsets_;
  std::vector<std::int32_t> slots_;  // open addressing; -1 is free
};

}  // namespace baton
