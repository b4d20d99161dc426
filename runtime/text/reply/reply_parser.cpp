#include <utility>

#include "runtime/text/reply/buffered_parser.hpp"

namespace baton {
namespace {

using Kind = ReplyPiece::Kind;

// Holds back only what may be the start of a marker, and the white space before it.
class Parser : public BufferedParser {
 public:
  using BufferedParser::BufferedParser;

  std::vector<ReplyPiece> finish() override {
    ended_ = true;
    out.all = push("");
    if (place_ == Place::call) end_call();
    if (place_ == Place::content || (place_ == Place::start && !settings.starts_in_reasoning)) {
      out.add(Kind::content, std::exchange(space_, {}));
    }
    return std::exchange(out.all, {});
  }

  std::vector<std::string> markers() const override {
    std::vector<std::string> all;
    const auto add = [&](auto... texts) { (all.emplace_back(texts), ...); };
    if (const auto* format = settings.reasoning)
      add(format->open, format->close, format->open_token);
    if (const auto* format = settings.calls) {
      const CallTags& tags = format->tags;
      add(format->open, format->close, tags.call, tags.name_end, tags.key, tags.key_end, tags.value,
          tags.value_end, tags.call_end);
      std::ranges::for_each(format->trailers, add);
      std::ranges::for_each(format->other_tokens, add);
    }
    std::erase(all, "");
    return all;
  }

 private:
  enum class Place {
    start,
    before_reasoning,
    reasoning,
    after_reasoning,
    content,
    call,
    after_call
  };

  bool step() override {
    if (place_ == Place::call) return read_call();
    if (place_ == Place::content) return read_content();
    if (place_ == Place::reasoning) {
      if (!pass_until(settings.reasoning->close, Kind::reasoning)) return false;
      place_ = Place::after_reasoning;
      return true;
    }
    space_ += take(rest.find_first_not_of(reply_blanks));
    if (rest.empty()) return false;
    if (place_ == Place::start) return read_start();
    if (place_ == Place::after_call) return read_after_call();
    space_.clear();
    if (place_ == Place::after_reasoning) return begin_answer();
    place_ = Place::reasoning;
    return true;
  }

  std::string_view take(std::size_t count) {
    const std::string_view taken = rest.substr(0, count);
    rest.remove_prefix(taken.size());
    return taken;
  }

  bool accept(std::string_view marker) {
    return rest.starts_with(marker) && !take(marker.size()).empty();
  }

  bool may_become(std::string_view marker) const {
    return !ended_ && rest.size() < marker.size() && marker.starts_with(rest);
  }

  bool read_start() {
    if (settings.reasoning == nullptr) return begin_answer();
    if (may_become(settings.reasoning->open)) return false;
    if (!accept(settings.reasoning->open) && !settings.starts_in_reasoning) return begin_answer();
    place_ = Place::before_reasoning;
    return true;
  }

  bool begin_answer() {
    place_ = Place::content;
    if (settings.calls != nullptr && settings.calls->may_be_unmarked && rest.starts_with('{')) {
      begin_call("", !settings.opening.empty());
    }
    return true;
  }

  bool read_content() {
    if (settings.calls == nullptr) {
      out.add(Kind::content, std::exchange(space_, {}).append(take(rest.size())));
    } else if (pass_until(settings.calls->open, Kind::content)) {
      begin_call(settings.calls->open, true);
      return true;
    }
    return false;
  }

  // True if it found the marker, which it takes. White space before that is left in space_.
  bool pass_until(std::string_view marker, Kind kind) {
    const std::size_t found = rest.find(marker);
    const std::size_t held = ended_ ? 0 : partial_marker(rest, marker);
    const std::string_view text = take(found != std::string::npos ? found : rest.size() - held);
    const std::size_t solid = text.find_last_not_of(reply_blanks) + 1;
    if (solid > 0) out.add(kind, std::exchange(space_, {}).append(text.substr(0, solid)));
    space_ += text.substr(solid);
    return accept(marker);
  }

  void begin_call(std::string_view marker, bool is_marked) {
    unnamed_call_ = std::exchange(space_, {}).append(marker);
    const ToolFormat& format = *settings.calls;
    reader_ = format.read({out, settings.tools, is_marked, format.tags, format.close});
    place_ = Place::call;
  }

  bool read_call() {
    if (!reader_->take(rest.front())) {
      end_call();
      return true;
    }
    const std::string_view byte = take(1);
    if (!reader_->has_name()) unnamed_call_ += byte;
    return true;
  }

  void end_call() {
    if (reader_->has_name()) {
      reader_->finish();
    } else {
      out.add(Kind::content, unnamed_call_);
    }
    place_ = reader_->has_name() ? Place::after_call : Place::content;
  }

  bool read_after_call() {
    const ToolFormat& format = *settings.calls;
    const std::string_view next_call = format.is_block ? format.tags.call : "";
    for (const auto marker : {format.close, format.trailers[0], format.trailers[1], next_call}) {
      if (may_become(marker)) return false;
    }
    if (accept(format.close) || accept(format.trailers[0]) || accept(format.trailers[1])) {
      space_.clear();
    } else if (format.is_block && rest.starts_with(next_call)) {
      begin_call("", true);
    } else if (accept(format.separator)) {
      begin_call(format.separator, true);
    } else {
      begin_answer();
    }
    return true;
  }

  std::string space_;  // dropped if a marker follows
  std::string unnamed_call_;
  std::unique_ptr<CallReader> reader_;
  Place place_ = Place::start;
  bool ended_ = false;
};

}  // namespace

std::unique_ptr<ReplyParser> make_reply_parser(ReplySettings settings) {
  return std::make_unique<Parser>(std::move(settings));
}

}  // namespace baton
