#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "planner/metadata.hpp"
#include "runtime/text/token.hpp"

namespace baton {

struct EncodeOptions {
  bool add_bos_eos = true;    // as the model asks
  bool parse_special = true;  // false leaves "<|im_start|>" and the like as plain text

  // Half-open byte ranges, in order, that no special token may overlap even so.
  std::span<const std::pair<std::size_t, std::size_t>> plain_ranges;
};

// Text to tokens and back, from a GGUF's vocabulary. It keeps no reference to the metadata. Copies
// are cheap, and any number of threads may use one at once.
class Tokenizer {
 public:
  // Throws InputError if the model has no tokenizer, or a broken or unsupported one.
  explicit Tokenizer(const Metadata& metadata);

  // False for a model that only takes token ids.
  static bool is_in(const Metadata& metadata);

  // Takes any bytes: those that are not UTF-8 become byte tokens.
  std::vector<Token> encode(std::string_view text, const EncodeOptions& options = {}) const;

  // What a token adds to the text, which may be part of a character. Empty for control tokens and
  // for ids outside the vocabulary.
  std::string bytes_of(Token token) const;

  std::optional<Token> control_token(std::string_view text) const;

  // How the model spells its "bos" or "eos" token. Empty if it has none.
  static std::string spelling_of(std::string_view role, const Metadata& metadata);

  bool ends_generation(Token token) const;
  std::size_t size() const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

// Turns generated tokens into valid UTF-8 as they arrive. They continue a prompt, so a leading
// space is kept. Bytes that can never form a character become U+FFFD.
class Detokenizer {
 public:
  // Control tokens add no text, apart from those spelled as in `shown_control_texts`.
  explicit Detokenizer(Tokenizer tokenizer, std::span<const std::string> shown_control_texts = {});

  // The characters that this token completes.
  std::string push(Token token);

  // U+FFFD if the stream ends inside a character.
  std::string finish();

 private:
  Tokenizer tokenizer_;
  std::map<Token, std::string> shown_;
  std::string unfinished_;
};

}  // namespace baton
