#pragma once

#include <doctest/doctest.h>

#include <array>
#include <optional>

#include "runtime/text/chat.hpp"
#include "runtime/text/utf8.hpp"

namespace baton::testing {

// The whole reply, with a label such as «content» wherever a part starts.
inline std::string transcript(ReplyParser& parser, const std::vector<std::string>& chunks) {
  constexpr std::array labels{"«content»", "«reasoning»", "«name»", "«arguments»"};
  std::string text;
  std::optional<ReplyPiece::Kind> last;
  for (std::size_t i = 0; i <= chunks.size(); ++i) {
    for (const ReplyPiece& piece : i < chunks.size() ? parser.push(chunks[i]) : parser.finish()) {
      REQUIRE(valid_utf8_prefix(piece.text) == piece.text.size());
      if (piece.kind != last) text += labels.at(static_cast<std::size_t>(piece.kind));
      text += piece.text;
      last = piece.kind;
    }
  }
  return text;
}

}  // namespace baton::testing
