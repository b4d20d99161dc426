#include <algorithm>
#include <array>
#include <cmath>

#include "runtime/text/pair_merger.hpp"
#include "runtime/text/subword_model.hpp"

namespace baton {
namespace {

std::string replace_all(std::string_view text, std::string_view from, std::string_view to) {
  std::string replaced;
  for (std::size_t at = 0; (at = text.find(from)) != std::string_view::npos;) {
    replaced.append(text.substr(0, at)).append(to);
    text.remove_prefix(at + from.size());
  }
  return replaced.append(text);
}

class SentencePiece final : public SubwordModel {
 public:
  SentencePiece(const Metadata& metadata, const Vocabulary& vocabulary)
      : vocabulary_(vocabulary),
        scores_(
            metadata.get_or("tokenizer.ggml.scores", std::vector(vocabulary.kinds.size(), 0.0))),
        adds_space_(metadata.get_or("tokenizer.ggml.add_space_prefix", true)) {
    if (scores_.size() != vocabulary.kinds.size()) {
      throw InputError("the model has {} tokens but {} token scores", vocabulary.kinds.size(),
                       scores_.size());
    }
    if (std::ranges::any_of(scores_, [](double score) { return std::isnan(score); })) {
      throw InputError("the model has a token score that is NaN");
    }
    for (std::size_t byte = 0; byte < byte_tokens_.size(); ++byte) {
      byte_tokens_[byte] = vocabulary.texts.find(fmt::format("<0x{:02X}>", byte));
    }
  }

  void encode(std::string_view text, std::vector<Token>& tokens) const override {
    std::string marked = replace_all(text, " ", space_mark);
    if (adds_space_) marked.insert(0, space_mark);
    const auto rank_of = [&](std::string_view left, std::string_view right) {
      const auto token = vocabulary_.find_plain({left.data(), left.size() + right.size()});
      return token ? std::optional(-scores_[*token]) : std::nullopt;
    };
    PairMerger().merge(marked, rank_of, [&](std::string_view piece) { append(piece, tokens); });
  }

  std::string decode(Token token) const override {
    if (vocabulary_.kinds[token] == TokenKind::byte) {
      const auto byte = std::ranges::find(byte_tokens_, token) - byte_tokens_.begin();
      if (byte < std::ssize(byte_tokens_)) return {static_cast<char>(byte)};
    }
    return replace_all(vocabulary_.texts[token], space_mark, " ");
  }

  bool adds_bos() const override { return true; }

 private:
  void append(std::string_view piece, std::vector<Token>& tokens) const {
    if (const auto token = vocabulary_.find_plain(piece)) return tokens.push_back(*token);
    for (const unsigned char byte : piece) {
      const auto token = byte_tokens_[byte] ? byte_tokens_[byte] : vocabulary_.unknown;
      if (!token) throw InputError("the model's vocabulary has no token for byte {:#04x}", byte);
      tokens.push_back(*token);
    }
  }

  const Vocabulary& vocabulary_;
  std::vector<double> scores_;
  bool adds_space_;
  std::array<std::optional<Token>, 256> byte_tokens_;
};

}  // namespace

std::unique_ptr<SubwordModel> make_sentence_piece(const Metadata& metadata,
                                                  const Vocabulary& vocabulary) {
  return std::make_unique<SentencePiece>(metadata, vocabulary);
}

}  // namespace baton
