#pragma once

#include <cstddef>
#include <string_view>

namespace baton {

struct Utf8Step {
  enum Kind { character, unfinished, invalid };
  Kind kind;
  std::size_t length;  // at least 1
};

// What starts `text`, which is not empty. An invalid step is as long as the Unicode standard's
// "maximal subpart", so that replacing each one gives what other decoders give.
inline Utf8Step first_utf8_step(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return {Utf8Step::character, 1};
  if (lead < 0xC2 || lead > 0xF4) return {Utf8Step::invalid, 1};
  const std::size_t length = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  // The second byte's range rules out overlong forms, surrogates and values beyond U+10FFFF.
  unsigned least = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  unsigned most = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  for (std::size_t i = 1; i < length; ++i, least = 0x80, most = 0xBF) {
    if (i == text.size()) return {Utf8Step::unfinished, i};
    const auto byte = static_cast<unsigned char>(text[i]);
    if (byte < least || byte > most) return {Utf8Step::invalid, i};
  }
  return {Utf8Step::character, length};
}

// The bytes of whole characters at the start of `text`.
inline std::size_t valid_utf8_prefix(std::string_view text) {
  std::size_t valid = 0;
  while (valid < text.size()) {
    const Utf8Step step = first_utf8_step(text.substr(valid));
    if (step.kind != Utf8Step::character) break;
    valid += step.length;
  }
  return valid;
}

}  // namespace baton
