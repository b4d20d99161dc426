#include <fmt/format.h>

#include <utility>

#include "runtime/text/reply/call_head.hpp"
#include "runtime/text/reply/json_text.hpp"

namespace baton {
namespace {

constexpr std::size_t max_key = 256;

// DeepSeek follows a key with this and "true" or "false", so the schema need not be asked.
constexpr std::string_view type_attribute = "\" string=\"";

class XmlCall : public CallReader {
 public:
  using CallReader::CallReader;

  bool take(char c) override {
    if (place_ == Place::head) return take_head(c);
    if (place_ == Place::end) return false;
    if (place_ == Place::value_start || place_ == Place::value) {
      take_value(c);
      return true;
    }
    if (held_.empty() && is_blank(c)) return true;
    held_ += c;
    if (place_ == Place::tag ? read_tag() : read_value_tag()) return true;
    held_.pop_back();
    if (place_ == Place::tag) close_call();
    return false;
  }

  // Arguments that were cut short are left unclosed, so that nobody runs half a command.
  void finish() override {
    if (place_ == Place::value) return give_arguments(is_text_ ? escaped_for_json(held_) : held_);
    give_content(held_);
  }

 private:
  enum class Place { head, tag, value_tag, value_start, value, end };

  bool take_head(char c) {
    const bool taken = head_.take(c);
    if (!head_.is_complete()) return taken;
    const auto tool = context().tools.find(head_.name());
    const bool may_be_prose = !taken && c != '<' && c != '\n';  // where no tag ends the name
    if (may_be_prose && tool == context().tools.end()) return false;
    give_name(head_.name());
    give_arguments("{");
    if (tool != context().tools.end()) text_parameters_ = &tool->second;
    place_ = Place::tag;
    return taken || take(c);
  }

  // False if what is held cannot become a key or the call's end.
  bool read_tag() {
    if (held_ == tags().call_end || held_ == context().close) {
      held_.clear();
      close_call();
      return true;
    }
    if (!held_.starts_with(tags().key)) {
      return tags().key.starts_with(held_) || tags().call_end.starts_with(held_) ||
             context().close.starts_with(held_);
    }
    const std::string_view key = std::string_view(held_).substr(tags().key.size());
    if (!key.ends_with(tags().key_end)) return held_.back() != '\n' && key.size() < max_key;
    give_key(key.substr(0, key.size() - tags().key_end.size()));
    held_.clear();
    place_ = tags().value.empty() ? Place::value_start : Place::value_tag;
    return true;
  }

  void give_key(std::string_view key) {
    const std::size_t attribute = key.rfind(type_attribute);
    if (attribute != std::string::npos) {
      is_text_ = key.ends_with("true");
      key = key.substr(0, attribute);
    } else {
      is_text_ = text_parameters_ != nullptr && text_parameters_->contains(std::string(key));
    }
    give_arguments(fmt::format("{}\"{}\": {}", std::exchange(separator_, ", "),
                               escaped_for_json(key), is_text_ ? "\"" : ""));
  }

  bool read_value_tag() {
    if (held_ != tags().value) return tags().value.starts_with(held_);
    held_.clear();
    place_ = Place::value_start;
    return true;
  }

  void take_value(char c) {
    const bool is_first = std::exchange(place_, Place::value) == Place::value_start;
    if (is_first && c == '\n' && tags().values_have_own_lines) return;
    held_ += c;
    std::string_view value = held_;
    value.remove_suffix(partial_marker(held_, tags().value_end));
    if (tags().values_have_own_lines && value.ends_with('\n')) value.remove_suffix(1);
    if (held_.ends_with(tags().value_end)) {
      give_arguments(is_text_ ? escaped_for_json(value) + '"' : as_json(value));
      held_.clear();
      place_ = Place::tag;
    } else if (is_text_) {
      give_arguments(escaped_for_json(value));
      held_.erase(0, value.size());
    }
  }

  void close_call() {
    give_arguments("}");
    place_ = Place::end;
  }

  Place place_ = Place::head;
  CallHead head_{tags()};
  std::string held_;
  std::string_view separator_;
  const std::set<std::string>* text_parameters_ = nullptr;
  bool is_text_ = false;  // so it can stream, where other values must be seen whole
};

}  // namespace

std::unique_ptr<CallReader> read_xml_call(const CallContext& context) {
  return std::make_unique<XmlCall>(context);
}

}  // namespace baton
