#include "runtime/text/chat.hpp"

namespace baton {

std::vector<Token> encode_prompt(const Tokenizer& tokenizer, const ChatPrompt& prompt) {
  std::string text;
  std::vector<std::pair<std::size_t, std::size_t>> from_request;
  for (const ChatPrompt::Part& part : prompt.parts) {
    if (!part.from_template && !part.text.empty()) {
      from_request.emplace_back(text.size(), text.size() + part.text.size());
    }
    text += part.text;
  }
  return tokenizer.encode(text, {.add_bos_eos = false, .plain_ranges = from_request});
}

}  // namespace baton
