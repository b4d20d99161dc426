#include <utility>

#include "base/text.hpp"
#include "runtime/text/reply/call_head.hpp"
#include "runtime/text/reply/json_scanner.hpp"
#include "runtime/text/reply/json_text.hpp"

namespace baton {
namespace {

// The arguments are JSON but for two things: keys are bare, and a string stands unescaped between
// two of tags.value.
class GemmaCall : public CallReader {
 public:
  using CallReader::CallReader;

  bool take(char c) override {
    if (!has_name()) {
      if (!head_.take(c)) return false;
      if (!head_.is_complete()) return true;
      give_name(head_.name());
    } else if (open_.empty()) {
      return false;
    }
    if (in_string_) {
      take_string(c);
      return true;
    }
    if (held_.empty() && take_json_string(c)) return true;
    if (!held_.empty() || c == quote().front()) return take_quote(c);
    if (is_punctuation(c)) {
      take_punctuation(c);
    } else {
      word_ += c;
    }
    return true;
  }

  void finish() override {
    give_arguments(in_string_ ? escaped_for_json(held_) : word_);
    if (!in_string_) give_content(held_);
  }

 private:
  std::string_view quote() const { return tags().value; }

  bool is_punctuation(char c) const {
    if (wants_key_) return c == ':' || c == '}';
    return std::string_view("{}[],").contains(c);
  }

  void take_punctuation(char c) {
    const std::string_view word = trim(word_);
    if (!word.empty()) {
      const bool is_bare_key = wants_key_ && !word.starts_with('"');
      give_arguments(is_bare_key ? '"' + escaped_for_json(word) + '"' : as_json(word));
    }
    word_.clear();
    give_arguments({&c, 1});
    if (c == ',' || c == ':') give_arguments(" ");
    if (c == '{' || c == '[') open_ += c;
    if (c == '}' || c == ']') open_.pop_back();
    wants_key_ = c == '{' || (c == ',' && open_.back() == '{');
  }

  // Models now and then quote as JSON does.
  bool take_json_string(char c) {
    if (!json_string_ && c == '"' && trim(word_).empty()) json_string_.emplace();
    if (!json_string_) return false;
    json_string_->take(c, word_);
    if (json_string_->is_complete()) json_string_.reset();
    return true;
  }

  bool take_quote(char c) {
    if (c != quote()[held_.size()]) return false;
    held_ += c;
    if (held_ == quote()) {
      give_arguments(std::string(trim(std::exchange(word_, {}))) + '"');
      held_.clear();
      in_string_ = true;
    }
    return true;
  }

  void take_string(char c) {
    held_ += c;
    const std::size_t settled = held_.size() - partial_marker(held_, quote());
    give_arguments(escaped_for_json(std::string_view(held_).substr(0, settled)));
    held_.erase(0, settled);
    if (held_ != quote()) return;
    give_arguments("\"");
    held_.clear();
    in_string_ = false;
  }

  CallHead head_{tags()};
  std::string open_;  // brackets
  std::string word_;  // a key, number or constant so far
  std::string held_;  // the start of a quote
  std::optional<JsonScanner> json_string_;
  bool in_string_ = false;
  bool wants_key_ = false;
};

}  // namespace

std::unique_ptr<CallReader> read_gemma_call(const CallContext& context) {
  return std::make_unique<GemmaCall>(context);
}

}  // namespace baton
