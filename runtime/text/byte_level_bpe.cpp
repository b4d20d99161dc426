#include <array>

#include "runtime/text/merge_list.hpp"
#include "runtime/text/pair_merger.hpp"
#include "runtime/text/pre_tokenizer.hpp"
#include "runtime/text/subword_model.hpp"

namespace baton {
namespace {

// GPT-2 spells each byte as one visible character: itself if it is visible in Latin-1, and
// otherwise the next unused one from U+0100.
StringTable byte_alphabet() {
  std::array<std::string, 256> letters;
  int unused = 0x100;
  for (int byte = 0; byte < 256; ++byte) {
    const bool visible = (byte > 0x20 && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
    const int code = visible ? byte : unused++;
    letters[byte] = code < 0x80 ? std::string{char(code)}
                                : std::string{char(0xC0 | code >> 6), char(0x80 | (code & 0x3F))};
  }
  return StringTable(letters);
}

class ByteLevelBpe final : public SubwordModel {
 public:
  ByteLevelBpe(const Metadata& metadata, const Vocabulary& vocabulary)
      : vocabulary_(vocabulary),
        rules_(split_rules_named(metadata.get_or<std::string>("tokenizer.ggml.pre", "default"))),
        pre_tokenizer_(rules_),
        merges_(metadata) {}

  void encode(std::string_view text, std::vector<Token>& tokens) const override {
    std::string spelled;
    std::string pair;
    const auto rank_of = merges_.ranker(pair);
    PairMerger merger;
    pre_tokenizer_.split(text, [&](std::string_view word) {
      spelled.clear();
      for (const unsigned char byte : word) spelled += alphabet_[byte];
      if (const auto whole = rules_.whole_words ? vocabulary_.find_plain(spelled) : std::nullopt) {
        return tokens.push_back(*whole);
      }
      merger.merge(spelled, rank_of, [&](std::string_view piece) { append(piece, tokens); });
    });
  }

  std::string decode(Token token) const override {
    std::string bytes;
    for (std::string_view rest = vocabulary_.texts[token]; !rest.empty();) {
      const std::string_view letter = rest.substr(0, first_utf8_step(rest).length);
      if (const auto byte = alphabet_.find(letter)) {
        bytes += static_cast<char>(*byte);
      } else {
        bytes += letter;
      }
      rest.remove_prefix(letter.size());
    }
    return bytes;
  }

  bool adds_bos() const override { return rules_.adds_bos; }

 private:
  // Some vocabularies lack the bytes that their training text lacked. Those are dropped, as the
  // tokenizers that trained them do.
  void append(std::string_view piece, std::vector<Token>& tokens) const {
    if (const auto token = vocabulary_.find_plain(piece)) return tokens.push_back(*token);
    while (!piece.empty()) {
      const std::size_t length = first_utf8_step(piece).length;
      if (const auto token = vocabulary_.find_plain(piece.substr(0, length))) {
        tokens.push_back(*token);
      }
      piece.remove_prefix(length);
    }
  }

  const Vocabulary& vocabulary_;
  const SplitRules& rules_;
  PreTokenizer pre_tokenizer_;
  MergeList merges_;
  StringTable alphabet_ = byte_alphabet();
};

}  // namespace

std::unique_ptr<SubwordModel> make_byte_level_bpe(const Metadata& metadata,
                                                  const Vocabulary& vocabulary) {
  return std::make_unique<ByteLevelBpe>(metadata, vocabulary);
}

}  // namespace baton
