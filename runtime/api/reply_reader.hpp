#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "runtime/pipeline/request.hpp"
#include "runtime/text/chat.hpp"

namespace baton {

struct ReplyRules {
  std::unique_ptr<ReplyParser> parser;  // without one, all text is content
  std::vector<std::string> stops;       // valid UTF-8 and not empty; the reply ends before any
  bool single_tool_call = false;        // the reply ends before a second
};

// Turns one request's tokens into the pieces of its reply.
class ReplyReader {
 public:
  enum class End { no, stop, length, tool_calls };

  // Without a tokenizer, a token's text is a space and its id.
  ReplyReader(const std::optional<Tokenizer>& tokenizer, ReplyRules rules);

  // The pieces that this token settles, none of them empty. Not to be called after the end.
  std::vector<ReplyPiece> push(const Generated& generated);

  // A reply may end before its request does, which should then be cancelled.
  End end() const { return end_; }

 private:
  std::string text_of(const Generated& generated);
  bool cut_at_stop();
  std::size_t settled_length() const;
  std::vector<ReplyPiece> parse(const std::string& text);

  ReplyRules rules_;
  std::optional<Detokenizer> detokenizer_;
  std::vector<Token> marker_tokens_;
  std::string held_;  // may be the start of a stop string
  int tool_calls_ = 0;
  End end_ = End::no;
};

}  // namespace baton
