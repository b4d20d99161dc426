#pragma once

#include "runtime/api/reply_reader.hpp"
#include "runtime/api/served_model.hpp"

namespace baton {

enum class CompletionKind { chat, text };

// What a request to either completions endpoint asks for.
struct CompletionRequest {
  // Throws HttpError or InputError, naming whatever in `body` is wrong or cannot be honoured.
  static CompletionRequest parse(CompletionKind kind, std::string_view body,
                                 const ServedModel& model);

  CompletionKind kind = CompletionKind::chat;
  Request request;
  ReplyRules rules;
  bool stream = false;
  bool stream_usage = false;
};

}  // namespace baton
