#pragma once

#include "runtime/api/completion_request.hpp"
#include "runtime/api/request_body.hpp"

namespace baton {

// Gathers a reply and puts it in OpenAI's forms: whole, or as chunks of what is new.
class CompletionWriter {
 public:
  CompletionWriter(const CompletionRequest& request, const ServedModel& model);

  void add(const Generated& generated, const std::vector<ReplyPiece>& pieces);
  bool has_news() const { return !message_.empty() || !logprobs_.empty(); }

  // What has been added since the last call.
  ApiJson take_chunk(const char* finish_reason = nullptr);
  ApiJson usage_chunk() const;

  ApiJson take_whole(const char* finish_reason);

 private:
  void add_piece(const ReplyPiece& piece);
  void add_logprobs(Token token, const Logprobs& logprobs);
  ApiJson envelope(ApiJson choices) const;
  ApiJson take_choice(const char* finish_reason);
  ApiJson usage() const;

  const ServedModel& model_;
  bool chat_;
  bool stream_;
  bool stream_usage_;
  bool wants_logprobs_;
  std::string id_;
  std::int64_t created_;
  std::size_t prompt_tokens_;
  int cached_tokens_ = 0;
  int completion_tokens_ = 0;
  int tool_calls_ = 0;
  std::size_t characters_ = 0;  // that the tokens so far have begun
  ApiJson message_ = ApiJson::object();
  ApiJson logprobs_;
};

}  // namespace baton
