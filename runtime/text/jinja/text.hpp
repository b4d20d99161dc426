#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/text/jinja/limits.hpp"

namespace baton::jinja {

// Where a byte came from. Callers number their own inputs from 1.
using Origin = std::uint32_t;
inline constexpr Origin from_template = 0;

// UTF-8 whose bytes remember their origins. Offsets are in bytes.
class Text {
 public:
  struct Run {
    std::uint32_t end;
    Origin origin;
  };

  Text() = default;
  explicit Text(std::string_view bytes, Origin origin = from_template) { append(bytes, origin); }

  std::string_view view() const { return bytes_; }
  std::size_t size() const { return bytes_.size(); }
  const std::vector<Run>& runs() const { return runs_; }

  void append(std::string_view bytes, Origin origin = from_template);
  void append(const Text& other) { append(other, 0, other.size()); }
  void append(const Text& other, std::size_t begin, std::size_t end);
  Text slice(std::size_t begin, std::size_t end) const;

  // In linear time. npos if it is absent.
  std::size_t find(std::string_view needle, std::size_t from = 0) const;

  // Where each character starts, and then the size.
  std::vector<std::uint32_t> character_offsets() const;

  // Appends what `replace` makes of each character of `other`, which keeps its origin.
  template <typename Replace>
  void append_mapped(const Text& other, Replace replace);

 private:
  std::string bytes_;
  std::vector<Run> runs_;
  HeldMemory memory_;
};

// `text` is not empty.
std::string_view first_character(std::string_view text);
char32_t code_point(std::string_view character);
std::string encode_character(char32_t code);

// As Python's str.isspace().
bool is_space(std::string_view character);

enum class Ends { left, right, both };

// Without any of `characters` at those ends, or else without white space.
std::string_view stripped(std::string_view text, Ends ends,
                          std::optional<std::string_view> characters = {});

template <typename Replace>
void Text::append_mapped(const Text& other, Replace replace) {
  spend(8 * other.size());
  std::size_t at = 0;
  for (const Run& run : other.runs_) {
    while (at < run.end) {
      const std::string_view character = first_character(other.view().substr(at));
      append(replace(character), run.origin);
      at += character.size();
    }
  }
}

}  // namespace baton::jinja
