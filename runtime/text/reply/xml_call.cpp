#include <nlohmann/json.hpp>

#include "base/text.hpp"
#include "runtime/text/jinja/printing.hpp"
#include "runtime/text/reply/call_reader.hpp"

namespace baton {
namespace {

constexpr std::string_view function_tag = "<function=";
constexpr std::string_view parameter_tag = "<parameter=";
constexpr std::string_view value_end = "\n</parameter>";
constexpr std::size_t max_tag = 256;

std::string escaped(std::string_view text) {
  std::string out;
  for (const char& byte : text) out += jinja::json_escaped({&byte, 1});
  return out;
}

// The templates write values as Python does, so the models do too.
std::string as_json(std::string_view value) {
  const std::string_view word = trim(value);
  if (word == "True" || word == "False") return lower_case(word);
  if (word == "None") return "null";
  return nlohmann::json::accept(word) ? std::string(word) : '"' + escaped(value) + '"';
}

class XmlCall : public CallReader {
 public:
  using CallReader::CallReader;

  bool take(char c) override {
    if (place_ == Place::end) return false;
    if (place_ != Place::tag) {
      take_value(c);
      return true;
    }
    if (held_.empty() && is_blank(c)) return true;
    held_ += c;
    if (held_.starts_with('<') && (c == '>' ? take_tag() : c != '\n' && held_.size() < max_tag))
      return true;
    held_.pop_back();
    if (has_name()) close_call();
    return false;
  }

  // Arguments that were cut short are left unclosed, so that nobody runs half a command.
  void finish() override {
    if (place_ == Place::value) return give_arguments(is_text_ ? escaped(held_) : held_);
    give_content(held_);
  }

 private:
  enum class Place { tag, before_value, value, end };

  bool take_tag() {
    const std::size_t name_start = held_.find('=') + 1;
    const std::string name = held_.substr(name_start, held_.size() - 1 - name_start);
    if (!has_name()) {
      if (!held_.starts_with(function_tag) || !is_tool_name(name)) return false;
      give_name(name);
      give_arguments("{");
      const auto tool = context().tools.find(name);
      if (tool != context().tools.end()) text_parameters_ = &tool->second;
    } else if (held_.starts_with(parameter_tag)) {
      is_text_ = text_parameters_ != nullptr && text_parameters_->contains(name);
      give_arguments(fmt::format("{}\"{}\": {}", std::exchange(separator_, ", "), escaped(name),
                                 is_text_ ? "\"" : ""));
      place_ = Place::before_value;
    } else if (held_ == "</function>" || held_ == "</tool_call>") {
      close_call();
    } else {
      return false;
    }
    held_.clear();
    return true;
  }

  void take_value(char c) {
    if (std::exchange(place_, Place::value) == Place::before_value && c == '\n') return;
    held_ += c;
    const std::size_t ending =
        std::max(partial_marker(held_, value_end), partial_marker(held_, value_end.substr(1)));
    const std::string_view value = std::string_view(held_).substr(0, held_.size() - ending);
    if (held_.ends_with(value_end.substr(1))) {
      give_arguments(is_text_ ? escaped(value) + '"' : as_json(value));
      held_.clear();
      place_ = Place::tag;
    } else if (is_text_) {
      give_arguments(escaped(value));
      held_.erase(0, value.size());
    }
  }

  void close_call() {
    give_arguments("}");
    place_ = Place::end;
  }

  Place place_ = Place::tag;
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
