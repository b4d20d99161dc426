#include "runtime/api/reply_reader.hpp"

#include <algorithm>

namespace baton {

ReplyReader::ReplyReader(const std::optional<Tokenizer>& tokenizer, ReplyRules rules)
    : rules_(std::move(rules)) {
  if (!tokenizer) return;
  const auto markers = rules_.parser ? rules_.parser->markers() : std::vector<std::string>();
  detokenizer_.emplace(*tokenizer, markers);
  for (const std::string& marker : markers) {
    if (const auto token = tokenizer->control_token(marker)) marker_tokens_.push_back(*token);
  }
}

std::vector<ReplyPiece> ReplyReader::push(const Generated& generated) {
  held_ += text_of(generated);
  const bool stopped = cut_at_stop();
  if (stopped || generated.finish == Finish::end_of_text) {
    end_ = End::stop;
  } else if (generated.finish != Finish::no) {
    end_ = End::length;
  }
  const std::size_t settled = end_ == End::no ? settled_length() : held_.size();
  std::vector<ReplyPiece> pieces = parse(held_.substr(0, settled));
  held_.erase(0, settled);

  for (auto piece = pieces.begin(); piece != pieces.end(); ++piece) {
    if (piece->kind != ReplyPiece::Kind::tool_name) continue;
    if (++tool_calls_ > 1 && rules_.single_tool_call) {
      pieces.erase(piece, pieces.end());
      end_ = End::tool_calls;
      break;
    }
  }
  // Only the model's own ending vouches for the calls' arguments.
  if (end_ == End::stop && !stopped && tool_calls_ > 0) end_ = End::tool_calls;
  return pieces;
}

std::string ReplyReader::text_of(const Generated& generated) {
  const bool shown = generated.token && (generated.finish != Finish::end_of_text ||
                                         std::ranges::contains(marker_tokens_, *generated.token));
  if (!detokenizer_) return shown ? fmt::format(" {}", *generated.token) : "";
  std::string text = shown ? detokenizer_->push(*generated.token) : "";
  if (generated.finish != Finish::no) text += detokenizer_->finish();
  return text;
}

bool ReplyReader::cut_at_stop() {
  std::size_t first = std::string::npos;
  for (const std::string& stop : rules_.stops) first = std::min(first, held_.find(stop));
  if (first == std::string::npos) return false;
  held_.resize(first);
  return true;
}

// A stop string starts with a whole character, so this never divides one.
std::size_t ReplyReader::settled_length() const {
  std::size_t length = 0;
  const auto may_follow = [&](const std::string& stop) {
    return stop.starts_with(std::string_view(held_).substr(length));
  };
  while (length < held_.size() && std::ranges::none_of(rules_.stops, may_follow)) ++length;
  return length;
}

std::vector<ReplyPiece> ReplyReader::parse(const std::string& text) {
  std::vector<ReplyPiece> pieces{{ReplyPiece::Kind::content, text}};
  if (rules_.parser) {
    pieces = rules_.parser->push(text);
    if (end_ != End::no) std::ranges::move(rules_.parser->finish(), std::back_inserter(pieces));
  }
  std::erase_if(pieces, [](const ReplyPiece& piece) {
    return piece.text.empty() && piece.kind != ReplyPiece::Kind::tool_name;
  });
  return pieces;
}

}  // namespace baton
