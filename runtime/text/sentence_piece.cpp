#include <algorithm>
#include <array>
#include <cmath>

#include "runtime/text/merge_list.hpp"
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

// A vocabulary that is spelled in characters, with a mark for the space and a token for each byte.
class CharacterModel : public SubwordModel {
 public:
  explicit CharacterModel(const Vocabulary& vocabulary) : vocabulary_(vocabulary) {
    for (std::size_t byte = 0; byte < byte_tokens_.size(); ++byte) {
      byte_tokens_[byte] = vocabulary.texts.find(fmt::format("<0x{:02X}>", byte));
    }
  }

  std::string decode(Token token) const override {
    if (vocabulary_.kinds[token] == TokenKind::byte) {
      const auto byte = std::ranges::find(byte_tokens_, token) - byte_tokens_.begin();
      if (byte < std::ssize(byte_tokens_)) return {static_cast<char>(byte)};
    }
    return replace_all(vocabulary_.texts[token], space_mark, " ");
  }

  bool adds_bos() const override { return true; }

 protected:
  const Vocabulary& vocabulary() const { return vocabulary_; }

  void append(std::string_view piece, std::vector<Token>& tokens) const {
    if (const auto token = vocabulary_.find_plain(piece)) return tokens.push_back(*token);
    for (const unsigned char byte : piece) {
      const auto token = byte_tokens_[byte] ? byte_tokens_[byte] : vocabulary_.unknown;
      if (!token) throw InputError("the model's vocabulary has no token for byte {:#04x}", byte);
      tokens.push_back(*token);
    }
  }

 private:
  const Vocabulary& vocabulary_;
  std::array<std::optional<Token>, 256> byte_tokens_;
};

// Merges into the token with the best score.
class SentencePiece final : public CharacterModel {
 public:
  SentencePiece(const Metadata& metadata, const Vocabulary& vocabulary)
      : CharacterModel(vocabulary),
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
  }

  void encode(std::string_view text, std::vector<Token>& tokens) const override {
    std::string marked = replace_all(text, " ", space_mark);
    if (adds_space_) marked.insert(0, space_mark);
    const auto rank_of = [&](std::string_view left, std::string_view right) {
      const auto token = vocabulary().find_plain({left.data(), left.size() + right.size()});
      return token ? std::optional(-scores_[*token]) : std::nullopt;
    };
    PairMerger().merge(marked, rank_of, [&](std::string_view piece) { append(piece, tokens); });
  }

 private:
  std::vector<double> scores_;
  bool adds_space_;
};

// Gemma 4's: merges by a ranked list, within each line and each run of line breaks.
class CharacterBpe final : public CharacterModel {
 public:
  CharacterBpe(const Metadata& metadata, const Vocabulary& vocabulary)
      : CharacterModel(vocabulary), merges_(metadata) {}

  void encode(std::string_view text, std::vector<Token>& tokens) const override {
    const std::string marked = replace_all(text, " ", space_mark);
    const auto emit = [&](std::string_view piece) { append(piece, tokens); };
    std::string pair;
    const auto rank_of = merges_.ranker(pair);
    PairMerger merger;
    for (std::string_view rest = marked; !rest.empty();) {
      const bool is_break = rest.front() == '\n';
      const auto run = rest.substr(0, is_break ? rest.find_first_not_of('\n') : rest.find('\n'));
      if (is_break && vocabulary().find_plain(run)) {
        emit(run);
      } else {
        merger.merge(run, rank_of, emit);
      }
      rest.remove_prefix(run.size());
    }
  }

  // llama.cpp also overrules add_bos_token for this model.
  bool needs_bos() const override { return true; }

 private:
  MergeList merges_;
};

}  // namespace

std::unique_ptr<SubwordModel> make_sentence_piece(const Metadata& metadata,
                                                  const Vocabulary& vocabulary) {
  return std::make_unique<SentencePiece>(metadata, vocabulary);
}

std::unique_ptr<SubwordModel> make_character_bpe(const Metadata& metadata,
                                                 const Vocabulary& vocabulary) {
  return std::make_unique<CharacterBpe>(metadata, vocabulary);
}

}  // namespace baton
