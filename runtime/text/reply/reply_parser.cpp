#include <utility>

#include "runtime/text/reply/formats.hpp"

namespace baton {
namespace {

using Kind = ReplyPiece::Kind;

// Holds back only what may be the start of a marker, and the white space before it.
class Parser : public ReplyParser {
 public:
  explicit Parser(ReplySettings settings)
      : settings_(std::move(settings)), pending_(settings_.opening) {}

  std::vector<ReplyPiece> push(std::string_view text) override {
    pending_ += text;
    rest_ = pending_;
    while (!rest_.empty() && step()) {
    }
    pending_.erase(0, pending_.size() - rest_.size());
    return std::exchange(out_.all, {});
  }

  std::vector<ReplyPiece> finish() override {
    ended_ = true;
    out_.all = push("");
    if (place_ == Place::call) end_call();
    if (place_ == Place::content || (place_ == Place::start && !settings_.starts_in_reasoning)) {
      out_.add(Kind::content, std::exchange(space_, {}));
    }
    return std::exchange(out_.all, {});
  }

  std::vector<std::string> markers() const override {
    std::vector<std::string> all;
    const auto add = [&](auto... texts) { (all.emplace_back(texts), ...); };
    if (const auto* format = settings_.reasoning)
      add(format->open, format->close, format->open_token);
    if (const auto* format = settings_.calls) {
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

  // False if it needs more text.
  bool step() {
    if (place_ == Place::call) return read_call();
    if (place_ == Place::content) return read_content();
    if (place_ == Place::reasoning) {
      if (!pass_until(settings_.reasoning->close, Kind::reasoning)) return false;
      place_ = Place::after_reasoning;
      return true;
    }
    space_ += take(rest_.find_first_not_of(reply_blanks));
    if (rest_.empty()) return false;
    if (place_ == Place::start) return read_start();
    if (place_ == Place::after_call) return read_after_call();
    space_.clear();
    if (place_ == Place::after_reasoning) return begin_answer();
    place_ = Place::reasoning;
    return true;
  }

  std::string_view take(std::size_t count) {
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  bool accept(std::string_view marker) {
    return rest_.starts_with(marker) && !take(marker.size()).empty();
  }

  bool may_become(std::string_view marker) const {
    return !ended_ && rest_.size() < marker.size() && marker.starts_with(rest_);
  }

  bool read_start() {
    if (settings_.reasoning == nullptr) return begin_answer();
    if (may_become(settings_.reasoning->open)) return false;
    if (!accept(settings_.reasoning->open) && !settings_.starts_in_reasoning) return begin_answer();
    place_ = Place::before_reasoning;
    return true;
  }

  bool begin_answer() {
    place_ = Place::content;
    if (settings_.calls != nullptr && settings_.calls->may_be_unmarked && rest_.starts_with('{')) {
      begin_call("", !settings_.opening.empty());
    }
    return true;
  }

  bool read_content() {
    if (settings_.calls == nullptr) {
      out_.add(Kind::content, std::exchange(space_, {}).append(take(rest_.size())));
    } else if (pass_until(settings_.calls->open, Kind::content)) {
      begin_call(settings_.calls->open, true);
      return true;
    }
    return false;
  }

  // True if it found the marker, which it takes. White space before that is left in space_.
  bool pass_until(std::string_view marker, Kind kind) {
    const std::size_t found = rest_.find(marker);
    const std::size_t held = ended_ ? 0 : partial_marker(rest_, marker);
    const std::string_view text = take(found != std::string::npos ? found : rest_.size() - held);
    const std::size_t solid = text.find_last_not_of(reply_blanks) + 1;
    if (solid > 0) out_.add(kind, std::exchange(space_, {}).append(text.substr(0, solid)));
    space_ += text.substr(solid);
    return accept(marker);
  }

  void begin_call(std::string_view marker, bool is_marked) {
    unnamed_call_ = std::exchange(space_, {}).append(marker);
    const ToolFormat& format = *settings_.calls;
    reader_ = format.read({out_, settings_.tools, is_marked, format.tags, format.close});
    place_ = Place::call;
  }

  bool read_call() {
    if (!reader_->take(rest_.front())) {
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
      out_.add(Kind::content, unnamed_call_);
    }
    place_ = reader_->has_name() ? Place::after_call : Place::content;
  }

  bool read_after_call() {
    const ToolFormat& format = *settings_.calls;
    const std::string_view next_call = format.is_block ? format.tags.call : "";
    for (const auto marker : {format.close, format.trailers[0], format.trailers[1], next_call}) {
      if (may_become(marker)) return false;
    }
    if (accept(format.close) || accept(format.trailers[0]) || accept(format.trailers[1])) {
      space_.clear();
    } else if (format.is_block && rest_.starts_with(next_call)) {
      begin_call("", true);
    } else if (accept(format.separator)) {
      begin_call(format.separator, true);
    } else {
      begin_answer();
    }
    return true;
  }

  ReplySettings settings_;
  std::string pending_;
  std::string_view rest_;  // of pending_, during a push
  std::string space_;      // dropped if a marker follows
  std::string unnamed_call_;
  ReplyPieces out_;
  std::unique_ptr<CallReader> reader_;
  Place place_ = Place::start;
  bool ended_ = false;
};

}  // namespace

std::unique_ptr<ReplyParser> make_reply_parser(ReplySettings settings) {
  return std::make_unique<Parser>(std::move(settings));
}

}  // namespace baton
