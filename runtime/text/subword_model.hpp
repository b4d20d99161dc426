#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/text/vocabulary.hpp"

namespace baton {

// Converts the text between special tokens.
class SubwordModel {
 public:
  virtual ~SubwordModel() = default;

  // Appends to `tokens`. The text is not empty.
  virtual void encode(std::string_view text, std::vector<Token>& tokens) const = 0;

  // For a normal or a byte token.
  virtual std::string decode(Token token) const = 0;

  // For a file that does not say.
  virtual bool adds_bos() const = 0;

  // Even if the file says otherwise.
  virtual bool needs_bos() const { return false; }
};

// These borrow the vocabulary, and throw InputError.
std::unique_ptr<SubwordModel> make_byte_level_bpe(const Metadata&, const Vocabulary&);
std::unique_ptr<SubwordModel> make_sentence_piece(const Metadata&, const Vocabulary&);
std::unique_ptr<SubwordModel> make_character_bpe(const Metadata&, const Vocabulary&);

}  // namespace baton
