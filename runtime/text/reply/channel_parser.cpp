#include <utility>

#include "runtime/text/reply/buffered_parser.hpp"

namespace baton {
namespace {

using Kind = ReplyPiece::Kind;

constexpr std::string_view header_end = "<|message|>";
constexpr std::string_view message_end = "<|end|>";
constexpr std::string_view channel_mark = "<|channel|>";
constexpr std::string_view recipient_mark = "to=";
constexpr std::string_view tool_prefix = "functions.";
constexpr std::size_t max_header = 512;

// The word after `mark`. Empty if there is none.
std::string_view field(std::string_view header, std::string_view mark) {
  const std::size_t at = header.find(mark);
  if (at == std::string::npos) return {};
  header.remove_prefix(at + mark.size());
  return header.substr(0, header.find_first_of(" \t\r\n<"));
}

bool may_be_header(std::string_view text) {
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(reply_blanks)));
  const auto agrees = [&](std::string_view start) {
    return start.starts_with(text.substr(0, start.size()));
  };
  return agrees("<|") || agrees(recipient_mark);
}

// Each message is a header, <|message|>, a body and <|end|>. The prompt has begun the first header,
// and the token that ends the reply ends the last body.
class ChannelParser : public BufferedParser {
 public:
  using BufferedParser::BufferedParser;

  // A header that was cut short says nothing, and is dropped.
  std::vector<ReplyPiece> finish() override {
    out.all = push("");
    if (body_) {
      give(pending);
    } else if (!pending.contains("<|") && !pending.contains(recipient_mark)) {
      out.add(Kind::content, pending);
    }
    pending.clear();
    return std::exchange(out.all, {});
  }

  std::vector<std::string> markers() const override {
    return {"<|start|>", std::string(channel_mark), "<|constrain|>", std::string(header_end),
            std::string(message_end)};
  }

 private:
  bool step() override { return body_ ? read_body() : read_header(); }

  bool read_header() {
    const std::size_t end = rest.substr(0, max_header).find(header_end);
    if (!may_be_header(rest) || (end == std::string::npos && rest.size() >= max_header)) {
      begin_body(Kind::content);
      return true;
    }
    if (end == std::string::npos) return false;
    const std::string_view header = rest.substr(0, end);
    if (const std::string_view tool = called_tool(header); !tool.empty()) {
      out.add(Kind::tool_name, tool);
      body_ = Kind::tool_arguments;
    } else {
      begin_body(field(header, channel_mark) == "analysis" ? Kind::reasoning : Kind::content);
    }
    rest.remove_prefix(end + header_end.size());
    return true;
  }

  bool read_body() {
    const std::size_t end = rest.find(message_end);
    const std::size_t size = std::min(end, rest.size() - partial_marker(rest, message_end));
    give(rest.substr(0, size));
    rest.remove_prefix(size);
    if (end == std::string::npos) return false;
    rest.remove_prefix(message_end.size());
    body_.reset();
    gap_ = {};
    return true;
  }

  // Empty if the message is not for a tool of the request's.
  std::string_view called_tool(std::string_view header) const {
    std::string_view name = field(header, recipient_mark);
    if (name.starts_with(tool_prefix)) {
      name.remove_prefix(tool_prefix.size());
    } else if (!settings.tools.contains(name)) {
      return {};
    }
    return settings.calls != nullptr && is_tool_name(name) ? name : "";
  }

  void begin_body(Kind kind) {
    body_ = kind;
    if (given_.contains(kind)) gap_ = "\n\n";
  }

  void give(std::string_view text) {
    if (text.empty() || !body_) return;
    out.add(*body_, std::exchange(gap_, {}));
    out.add(*body_, text);
    given_.insert(*body_);
  }

  std::optional<Kind> body_;  // none within a header
  std::set<Kind> given_;
  std::string_view gap_;  // between two messages of one kind
};

}  // namespace

std::unique_ptr<ReplyParser> make_channel_parser(ReplySettings settings) {
  return std::make_unique<ChannelParser>(std::move(settings));
}

}  // namespace baton
