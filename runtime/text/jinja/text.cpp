#include "runtime/text/jinja/text.hpp"

#include <algorithm>
#include <cstring>

#include "base/error.hpp"
#include "runtime/text/utf8.hpp"

namespace baton::jinja {

void Text::append(std::string_view bytes, Origin origin) {
  if (bytes.empty()) return;
  if (size() + bytes.size() > max_text) {
    throw InputError("a text grows beyond {}", format_bytes(max_text));
  }
  const bool continues = !runs_.empty() && runs_.back().origin == origin;
  memory_.grow(bytes.size() + (continues ? 0 : sizeof(Run)));
  bytes_ += bytes;
  if (!continues) runs_.push_back({0, origin});
  runs_.back().end = static_cast<std::uint32_t>(size());
}

void Text::append(const Text& other, std::size_t begin, std::size_t end) {
  for (auto run = std::ranges::upper_bound(other.runs_, begin, {}, &Run::end); begin < end; ++run) {
    const std::size_t stop = std::min<std::size_t>(run->end, end);
    append(other.view().substr(begin, stop - begin), run->origin);
    begin = stop;
  }
}

Text Text::slice(std::size_t begin, std::size_t end) const {
  Text part;
  part.append(*this, begin, end);
  return part;
}

std::size_t Text::find(std::string_view needle, std::size_t from) const {
  const auto* found = static_cast<const char*>(
      memmem(bytes_.data() + from, size() - from, needle.data(), needle.size()));
  const std::size_t at = found != nullptr ? found - bytes_.data() : std::string::npos;
  spend(std::min(at, size()) - from + needle.size());
  return at;
}

std::vector<std::uint32_t> Text::character_offsets() const {
  spend(4 * size());
  std::vector<std::uint32_t> offsets{0};
  while (offsets.back() < size()) {
    offsets.push_back(offsets.back() + first_character(view().substr(offsets.back())).size());
  }
  return offsets;
}

std::string_view first_character(std::string_view text) {
  return text.substr(0, first_utf8_step(text).length);
}

char32_t code_point(std::string_view character) {
  char32_t code = static_cast<unsigned char>(character[0]);
  if (character.size() > 1) code &= 0x7FU >> character.size();
  for (const char byte : character.substr(1)) code = code << 6 | (byte & 0x3F);
  return code;
}

std::string encode_character(char32_t code) {
  if (code > 0x10FFFF || (code >= 0xD800 && code < 0xE000)) {
    throw InputError("U+{:X} is not a character", std::uint32_t{code});
  }
  if (code < 0x80) return {static_cast<char>(code)};
  std::string bytes(code < 0x800 ? 2 : code < 0x10000 ? 3 : 4, '\0');
  for (std::size_t i = bytes.size() - 1; i > 0; --i, code >>= 6) {
    bytes[i] = static_cast<char>(0x80 | (code & 0x3F));
  }
  bytes[0] = static_cast<char>(0xF00U >> bytes.size() | code);
  return bytes;
}

bool is_space(std::string_view character) {
  const char32_t c = code_point(character);
  if (c < 0x80) return (c >= '\t' && c <= '\r') || (c >= 0x1C && c <= ' ');
  constexpr std::u32string_view others = U"\x85\xA0\u1680\u2028\u2029\u202F\u205F\u3000";
  return (c >= 0x2000 && c <= 0x200A) || others.contains(c);
}

std::string_view stripped(std::string_view text, Ends ends,
                          std::optional<std::string_view> characters) {
  const auto goes = [&](std::string_view character) {
    spend(8 + characters.value_or("").size());
    return characters ? characters->contains(character) : is_space(character);
  };
  while (ends != Ends::right && !text.empty() && goes(first_character(text))) {
    text.remove_prefix(first_character(text).size());
  }
  while (ends != Ends::left && !text.empty()) {
    std::size_t last = text.size() - 1;
    while (last > 0 && (text[last] & 0xC0) == 0x80) --last;
    if (!goes(text.substr(last))) break;
    text = text.substr(0, last);
  }
  return text;
}

}  // namespace baton::jinja
