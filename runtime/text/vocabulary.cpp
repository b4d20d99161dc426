#include "runtime/text/vocabulary.hpp"

#include <algorithm>

namespace baton {

Vocabulary::Vocabulary(const Metadata& metadata)
    : texts(metadata.get<std::vector<std::string>>("tokenizer.ggml.tokens")),
      kinds(texts.size(), TokenKind::normal) {
  if (const auto* types = metadata.find<std::vector<std::int64_t>>("tokenizer.ggml.token_type")) {
    if (types->size() != kinds.size()) {
      throw InputError("the model has {} tokens but {} token types", kinds.size(), types->size());
    }
    std::ranges::transform(*types, kinds.begin(), [](auto type) { return TokenKind(type); });
  }
  for (const std::string_view text : usual_endings) {
    if (const auto token = texts.find(text)) kinds[*token] = TokenKind::control;
  }
  const auto first_unknown = std::ranges::find(kinds, TokenKind::unknown) - kinds.begin();
  const auto id = metadata.get_or<std::int64_t>("tokenizer.ggml.unknown_token_id", first_unknown);
  if (contains(id)) unknown = static_cast<Token>(id);
}

}  // namespace baton
