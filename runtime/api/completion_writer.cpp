#include "runtime/api/completion_writer.hpp"

#include "base/random_id.hpp"
#include "runtime/text/utf8.hpp"

namespace baton {
namespace {

void append(ApiJson& text, const std::string& more) {
  if (text.is_null()) text = "";
  text.get_ref<std::string&>() += more;
}

// OpenAI's spelling for a token that is part of a character.
std::string printable(const std::string& bytes) {
  if (valid_utf8_prefix(bytes) == bytes.size()) return bytes;
  std::string text = "bytes:";
  for (const char byte : bytes) text += fmt::format("\\x{:02x}", static_cast<unsigned char>(byte));
  return text;
}

// JSON has no infinity; this is OpenAI's stand-in.
float finite(float logprob) { return std::max(logprob, -9999.0F); }

}  // namespace

CompletionWriter::CompletionWriter(const CompletionRequest& request, const ServedModel& model)
    : model_(model),
      chat_(request.kind == CompletionKind::chat),
      stream_(request.stream),
      stream_usage_(request.stream_usage),
      wants_logprobs_(request.request.sampling.logprobs >= 0),
      id_(fmt::format("{}-{:016x}", chat_ ? "chatcmpl" : "cmpl", random_id())),
      created_(std::time(nullptr)),
      prompt_tokens_(request.request.prompt.size()) {
  if (chat_) message_ = {{"role", "assistant"}, {"content", ""}};
}

void CompletionWriter::add(const Generated& generated, const std::vector<ReplyPiece>& pieces) {
  cached_tokens_ = std::max(cached_tokens_, generated.reused_tokens);
  for (const ReplyPiece& piece : pieces) add_piece(piece);
  if (!generated.token) return;
  ++completion_tokens_;
  if (wants_logprobs_ && generated.finish != Finish::end_of_text) {
    add_logprobs(*generated.token, generated.logprobs);
  }
}

void CompletionWriter::add_piece(const ReplyPiece& piece) {
  using Kind = ReplyPiece::Kind;
  if (piece.kind == Kind::content) return append(message_["content"], piece.text);
  if (piece.kind == Kind::reasoning) return append(message_["reasoning_content"], piece.text);
  ApiJson& calls = message_["tool_calls"];
  if (piece.kind == Kind::tool_name) {
    ++tool_calls_;
    calls.push_back({{"id", fmt::format("call_{:016x}", random_id())},
                     {"type", "function"},
                     {"function", {{"name", piece.text}, {"arguments", ""}}}});
  } else {
    if (calls.empty()) calls.push_back(ApiJson::object());
    append(calls.back()["function"]["arguments"], piece.text);
  }
  if (stream_) calls.back()["index"] = tool_calls_ - 1;
}

void CompletionWriter::add_logprobs(Token token, const Logprobs& logprobs) {
  const auto bytes_of = [&](Token id) {
    return model_.tokenizer ? model_.tokenizer->bytes_of(id) : fmt::format(" {}", id);
  };
  if (chat_) {
    const auto entry = [&](Token id, float logprob) {
      const std::string bytes = bytes_of(id);
      return ApiJson{{"token", printable(bytes)},
                     {"logprob", finite(logprob)},
                     {"bytes", std::vector<unsigned char>(bytes.begin(), bytes.end())}};
    };
    ApiJson chosen = entry(token, logprobs.chosen);
    ApiJson& top = chosen["top_logprobs"] = ApiJson::array();
    for (const auto& [id, logprob] : logprobs.likeliest) top.push_back(entry(id, logprob));
    logprobs_["content"].push_back(std::move(chosen));
    return;
  }
  const std::string bytes = bytes_of(token);
  ApiJson top = ApiJson::object();
  for (const auto& [id, logprob] : logprobs.likeliest) {
    top.emplace(printable(bytes_of(id)), finite(logprob));
  }
  top.emplace(printable(bytes), finite(logprobs.chosen));
  logprobs_["tokens"].push_back(printable(bytes));
  logprobs_["token_logprobs"].push_back(finite(logprobs.chosen));
  logprobs_["top_logprobs"].push_back(std::move(top));
  logprobs_["text_offset"].push_back(characters_);
  characters_ += std::ranges::count_if(bytes, [](char byte) { return (byte & 0xC0) != 0x80; });
}

ApiJson CompletionWriter::take_choice(const char* finish_reason) {
  ApiJson message = std::exchange(message_, ApiJson::object());
  ApiJson choice{{"index", 0}};
  if (chat_) {
    choice[stream_ ? "delta" : "message"] = std::move(message);
  } else {
    choice["text"] = message.value("content", "");
  }
  choice["logprobs"] = std::exchange(logprobs_, nullptr);
  choice["finish_reason"] = finish_reason != nullptr ? ApiJson(finish_reason) : ApiJson();
  return choice;
}

ApiJson CompletionWriter::envelope(ApiJson choices) const {
  const char* chat_object = stream_ ? "chat.completion.chunk" : "chat.completion";
  return {{"id", id_},
          {"object", chat_ ? chat_object : "text_completion"},
          {"created", created_},
          {"model", model_.name},
          {"choices", std::move(choices)}};
}

ApiJson CompletionWriter::usage() const {
  return {{"prompt_tokens", prompt_tokens_},
          {"completion_tokens", completion_tokens_},
          {"total_tokens", prompt_tokens_ + completion_tokens_},
          {"prompt_tokens_details", {{"cached_tokens", cached_tokens_}}}};
}

ApiJson CompletionWriter::take_chunk(const char* finish_reason) {
  ApiJson chunk = envelope(ApiJson::array({take_choice(finish_reason)}));
  if (stream_usage_) chunk["usage"] = nullptr;
  return chunk;
}

ApiJson CompletionWriter::usage_chunk() const {
  ApiJson chunk = envelope(ApiJson::array());
  chunk["usage"] = usage();
  return chunk;
}

ApiJson CompletionWriter::take_whole(const char* finish_reason) {
  if (tool_calls_ > 0 && message_.value("content", "").empty()) message_["content"] = nullptr;
  ApiJson whole = take_chunk(finish_reason);
  whole["usage"] = usage();
  return whole;
}

}  // namespace baton
