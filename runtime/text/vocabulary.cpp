#include "runtime/text/vocabulary.hpp"

#include <algorithm>

namespace baton {
namespace {

constexpr std::string_view ending_spellings[]{
    "<|endoftext|>",  "<|end_of_text|>", "<|im_end|>", "<|eot_id|>",
    "<|eom_id|>",     "<|end|>",         "<|EOT|>",    "<｜end▁of▁sentence｜>",
    "<end_of_turn>",  "<eos>",           "<turn|>",    "<|tool_response>",  // Gemma
    "<|return|>",     "<|call|>",                                           // gpt-oss
    "[EOS]",          "[EOT]",                                              // Kimi
    "[e~[",                                                                 // MiniMax
    "<|observation|>"};                                                     // GLM

}  // namespace

Vocabulary::Vocabulary(const Metadata& metadata)
    : texts(metadata.get<std::vector<std::string>>("tokenizer.ggml.tokens")),
      kinds(texts.size(), TokenKind::normal) {
  if (const auto* types = metadata.find<std::vector<std::int64_t>>("tokenizer.ggml.token_type")) {
    if (types->size() != kinds.size()) {
      throw InputError("the model has {} tokens but {} token types", kinds.size(), types->size());
    }
    std::ranges::transform(*types, kinds.begin(), [](auto type) { return TokenKind(type); });
  }
  const auto add_ending = [&](std::string_view text) {
    if (const auto token = texts.find(text)) {
      kinds[*token] = TokenKind::control;
      usual_endings.push_back(*token);
    }
  };
  std::ranges::for_each(ending_spellings, add_ending);
  if (texts.find("<|observation|>")) add_ending("<|user|>");  // GLM ends by starting the next turn
  const auto first_unknown = std::ranges::find(kinds, TokenKind::unknown) - kinds.begin();
  const auto id = metadata.get_or<std::int64_t>("tokenizer.ggml.unknown_token_id", first_unknown);
  if (contains(id)) unknown = static_cast<Token>(id);
}

}  // namespace baton
