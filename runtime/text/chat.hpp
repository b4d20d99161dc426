#pragma once

// From a conversation to a prompt, and from a reply's text back to a message.

#include <nlohmann/json_fwd.hpp>

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "planner/metadata.hpp"
#include "runtime/text/tokenizer.hpp"

namespace baton {

// A piece of a reply. A tool call comes as one piece with its name, and then pieces of its
// arguments, which join up to JSON unless the reply was cut short.
struct ReplyPiece {
  enum class Kind { content, reasoning, tool_name, tool_arguments };

  Kind kind = Kind::content;
  std::string text;  // valid UTF-8
};

// Splits a reply into its parts as it streams. However the text is divided, the parts are the same.
class ReplyParser {
 public:
  virtual ~ReplyParser() = default;

  // `text` is valid UTF-8, with the text of any control tokens that markers() lists.
  virtual std::vector<ReplyPiece> push(std::string_view text) = 0;

  // Whatever was held back.
  virtual std::vector<ReplyPiece> finish() = 0;

  // The strings that it looks for. A control token with one of them as its text must be pushed.
  virtual std::vector<std::string> markers() const = 0;
};

struct ChatPrompt {
  // Text from the request must be tokenised as plain text, so that it cannot forge a turn. Only the
  // template's own may hold control tokens, and it includes any BOS.
  struct Part {
    std::string text;
    bool from_template = false;
  };

  std::vector<Part> parts;
  std::unique_ptr<ReplyParser> parser;  // for the reply to this prompt
};

// The tokens of the parts joined up, with no BOS added and control tokens only from the template.
std::vector<Token> encode_prompt(const Tokenizer& tokenizer, const ChatPrompt& prompt);

// A model's own chat template. Any number of threads may use one at once.
class ChatFormat {
 public:
  // Throws InputError if the model has no template, or one that cannot be parsed.
  explicit ChatFormat(const Metadata& metadata);

  // `request` is the body of an OpenAI chat request, of which this reads `messages`, `tools`,
  // `tool_choice` and `chat_template_kwargs`. Throws InputError naming what cannot be rendered.
  ChatPrompt render(const nlohmann::ordered_json& request) const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

}  // namespace baton
