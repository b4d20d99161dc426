#include "runtime/api/reply_reader.hpp"

#include <doctest/doctest.h>

#include <random>

#include "runtime/text/utf8.hpp"
#include "tests/api/parrot.hpp"

namespace baton::testing {

TEST_CASE("a reply is its text up to the first stop string, in pieces of whole characters") {
  const Tokenizer tokenizer(parrot_metadata());
  std::mt19937 random(1);
  const auto draw = [&](std::size_t letters) {
    std::string text;
    while (letters-- > 0) text += std::array{"a", "b", "é", "€"}[random() % 4];
    return text;
  };
  for (int round = 0; round < 500; ++round) {
    const std::string text = draw(1 + random() % 20);
    const std::string stop = draw(1 + random() % 4);
    ReplyReader reader(tokenizer, {.stops = {"never", stop}});
    std::string reply;
    for (std::size_t i = 0; reader.end() == ReplyReader::End::no; ++i) {
      const Finish finish = i + 1 == text.size() ? Finish::max_tokens : Finish::no;
      for (const ReplyPiece& piece :
           reader.push({0, static_cast<unsigned char>(text[i]), finish})) {
        CHECK(valid_utf8_prefix(piece.text) == piece.text.size());
        reply += piece.text;
      }
    }
    CHECK(reply == text.substr(0, text.find(stop)));
    CHECK((reader.end() == ReplyReader::End::stop) == (reply != text));
  }
}

TEST_CASE("without a tokenizer a reply is its ids") {
  ReplyReader reader(std::nullopt, {});
  CHECK(reader.push({0, 42}).at(0).text == " 42");
  CHECK(reader.push({0, std::nullopt, Finish::max_tokens}).empty());
  CHECK(reader.end() == ReplyReader::End::length);
}

}  // namespace baton::testing
