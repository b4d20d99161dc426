#include <nlohmann/json.hpp>

#include "base/text.hpp"
#include "runtime/text/reply/call_reader.hpp"
#include "runtime/text/reply/json_scanner.hpp"

namespace baton {
namespace {

// The content of a JSON string. Anything else is left as it is.
std::string unquoted(const std::string& text) {
  if (!text.starts_with('"')) return text;
  const auto parsed = nlohmann::json::parse(text, nullptr, false);
  return parsed.is_string() ? parsed.get<std::string>() : text;
}

class JsonCall : public CallReader {
 public:
  using CallReader::CallReader;

  bool take(char c) override {
    const bool follows_arguments = arguments_.has_value();
    if (!advance(c)) return false;
    if (follows_arguments) unread_ += c;
    return true;
  }

  void finish() override {
    if (place_ == Place::value && is_arguments()) give_arguments(value_);
    if (place_ != Place::end && !trim(unread_).empty()) give_content(unread_);
  }

 private:
  enum class Place { start, before_key, key, before_value, value, end };

  bool is_arguments() const { return key_ == "arguments" || key_ == "parameters"; }

  bool advance(char c) {
    switch (place_) {
      case Place::start:
        if (c == '{') place_ = Place::before_key;
        return c == '{' || c == '[' || is_blank(c);
      case Place::before_key:
        if (c == '}') return close_object();
        key_.clear();
        if (c == '"') place_ = Place::key;
        return c == '"' || c == ',' || is_blank(c);
      case Place::key:
        if (c != '"') {
          key_ += c;
          return key_.size() <= std::string_view("parameters").size() && c >= 'a' && c <= 'z';
        }
        place_ = Place::before_value;
        return is_expected_key();
      case Place::before_value:
        return c == ':' || is_blank(c) || open_value(c);
      case Place::value:
        return take_value(c);
      default:
        return false;
    }
  }

  bool is_expected_key() const {
    if (is_arguments()) return !arguments_;
    return key_ == "name" ? name_.empty() : key_ == "type" || key_ == "id";
  }

  bool open_value(char c) {
    place_ = Place::value;
    scanner_ = {};
    value_.clear();
    if (is_arguments()) {
      if (!name_.empty()) give_name(name_);
      streams_ = has_name() && c == '{';
    }
    return take_value(c);
  }

  bool take_value(char c) {
    const bool taken = scanner_.take(c, value_);
    if (is_arguments() && streams_) give_arguments(std::exchange(value_, {}));
    if (taken && !scanner_.is_complete()) return true;
    if (is_arguments()) {
      arguments_ = trim(value_) == "null" ? "{}" : unquoted(value_);
      if (has_name()) give_arguments(*arguments_);
    } else if (key_ == "name") {
      name_ = unquoted(value_);
      if (!is_tool_name(name_) || !(context().is_marked || context().tools.contains(name_)))
        return false;
    }
    place_ = Place::before_key;
    return taken || advance(c);
  }

  bool close_object() {
    if (name_.empty() || (!arguments_ && !context().is_marked)) return false;
    if (!has_name()) {
      give_name(name_);
      give_arguments(arguments_.value_or("{}"));
    }
    place_ = Place::end;
    return true;
  }

  Place place_ = Place::start;
  JsonScanner scanner_;
  std::string key_;
  std::string value_;
  std::string name_;
  std::optional<std::string> arguments_;
  std::string unread_;  // what follows the arguments, in case it is not the object's end
  bool streams_ = false;
};

}  // namespace

std::unique_ptr<CallReader> read_json_call(const CallContext& context) {
  return std::make_unique<JsonCall>(context);
}

}  // namespace baton
