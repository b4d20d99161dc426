#include "runtime/text/conversation.hpp"

#include <nlohmann/json.hpp>

#include "base/text.hpp"
#include "runtime/text/jinja/printing.hpp"
#include "runtime/text/jinja/template.hpp"
#include "runtime/text/reply/formats.hpp"

namespace baton {

using jinja::Text;
using jinja::Value;
using OrderedJson = nlohmann::ordered_json;

// A place in the request, which may hold nothing.
class Conversation::Field {
 public:
  Field(const OrderedJson* json, std::string path) : json_(json), path_(std::move(path)) {}

  explicit operator bool() const { return json_ != nullptr && !json_->is_null(); }
  const OrderedJson& json() const { return *json_; }
  const std::string& path() const { return path_; }
  bool is_string() const { return *this && json_->is_string(); }

  Field operator[](const std::string& key) const {
    if (*this && !json_->is_object()) refuse("must be an object");
    const bool present = *this && json_->contains(key);
    return {present ? &json_->at(key) : nullptr, path_.empty() ? key : path_ + '.' + key};
  }

  std::vector<Field> items() const {
    if (*this && !json_->is_array()) refuse("must be a list");
    std::vector<Field> all;
    for (std::size_t i = 0; *this && i < json_->size(); ++i) {
      all.emplace_back(&(*json_)[i], fmt::format("{}[{}]", path_, i));
    }
    return all;
  }

  const std::string& string() const {
    if (!is_string()) refuse(*this ? "must be a string" : "is missing");
    return json_->get_ref<const std::string&>();
  }

  // A string, a list of text parts, or nothing.
  std::string content() const {
    if (is_string()) return string();
    if (*this && !json_->is_array()) refuse("must be a string or a list of parts");
    std::string text;
    std::string_view separator;
    for (const Field& part : items()) {
      const std::string type = part["type"].string();
      if (type != "text" && type != "refusal") {
        part.refuse(fmt::format("is of type '{:.40}', and only text is supported", type));
      }
      text.append(std::exchange(separator, "\n")).append(part[type].string());
    }
    return text;
  }

  // The `function` of a tool, a call or a choice.
  Field function() const {
    const Field type = (*this)["type"];
    if (type && type.string() != "function") type.refuse("must be \"function\"");
    return (*this)["function"];
  }

  Value value(jinja::Origin origin) const {
    try {
      return jinja::value_from_json(*json_, origin);
    } catch (const InputError& error) {
      throw InputError("{}: {}", path_, error.what());
    }
  }

  // A call's arguments, which OpenAI gives as JSON in a string.
  Value arguments(jinja::Origin origin) const {
    if (!*this || (is_string() && trim(string()).empty())) return Value::dict({});
    if (json_->is_object()) return value(origin);
    // An ordered object copies its members recursively as it grows, and finds keys one by one.
    const auto bounded = [&, members = 0](int depth, auto event, const auto&) mutable {
      using Event = OrderedJson::parse_event_t;
      members += event == Event::key || event == Event::object_start ? 1 : 0;
      if (depth > jinja::max_nesting || members > 20'000)
        refuse("is too deep or has too many keys");
      return true;
    };
    const OrderedJson parsed = OrderedJson::parse(string(), bounded, false);
    if (!parsed.is_object()) refuse("must hold a JSON object");
    return Field(&parsed, path_).value(origin);
  }

  [[noreturn]] void refuse(std::string_view reason) const {
    throw InputError("{} {}", path_.empty() ? "the request" : path_, reason);
  }

 private:
  const OrderedJson* json_;
  std::string path_;
};

namespace {

// For the request's text that a template is free to leave out.
constexpr jinja::Origin optional_text = 1;

std::pair<Value, Value> entry(std::string_view key, Value value) {
  return {Value::string(key), std::move(value)};
}

Text paragraphs(Text first, const Text& second) {
  if (first.size() > 0 && second.size() > 0) first.append("\n\n");
  first.append(second);
  return first;
}

bool holds_reasoning(std::string_view content) {
  return std::ranges::any_of(reasoning_formats, [&](const ReasoningFormat& format) {
    return content.find(format.close) != std::string::npos;
  });
}

bool allows_string(const OrderedJson& schema) {
  const auto is_string_type = [](const OrderedJson& option) {
    if (!option.contains("type")) return false;
    const OrderedJson& type = option["type"];  // iterating over a lone string visits it
    return std::find(type.begin(), type.end(), "string") != type.end();
  };
  return is_string_type(schema) ||
         (schema.contains("anyOf") &&
          std::any_of(schema["anyOf"].begin(), schema["anyOf"].end(), is_string_type));
}

}  // namespace

Conversation::Conversation(const OrderedJson& request, const CallStyle& style) : style_(style) {
  const Field root(&request, "");
  for (const Field& message : root["messages"].items()) read_message(message);
  if (messages_.empty()) throw InputError("messages must hold at least one message");
  if (const Field choice = root["tool_choice"]; !choice.is_string() || choice.string() != "none") {
    read_tools(root["tools"]);
    read_tool_choice(choice);
  }
  read_template_arguments(root["chat_template_kwargs"]);
}

jinja::Origin Conversation::require(std::string what) {
  const auto origin = static_cast<jinja::Origin>(optional_text + 1 + required_.size());
  required_.emplace(origin, std::move(what));
  return origin;
}

void Conversation::read_message(const Field& field) {
  Message message{.role = field["role"].string()};
  if (message.role == "developer") message.role = "system";
  const bool is_reply = message.role == "assistant";
  if (!is_reply && message.role != "system" && message.role != "user" && message.role != "tool") {
    field["role"].refuse("must be system, developer, user, assistant or tool");
  }
  for (const char* key : {"function_call", "audio"}) {
    if (field[key]) field[key].refuse("is not supported");
  }
  const auto add = [&](std::string_view key, Value value) {
    message.other_fields.push_back(entry(key, std::move(value)));
  };
  jinja::Items calls;
  for (const Field& call : field["tool_calls"].items()) calls.push_back(read_call(call));
  message.has_calls = !calls.empty();
  if (message.has_calls) add("tool_calls", Value::list(std::move(calls)));

  // Templates leave out past reasoning, and some the words beside a call, as in training.
  const std::string content = field["content"].content();
  const bool may_go = jinja::stripped(content, jinja::Ends::left).empty() ||
                      (is_reply && (message.has_calls || holds_reasoning(content)));
  message.content =
      Text(content, may_go ? optional_text
                           : require(fmt::format("{} (role {})", field.path(), message.role)));
  if (const Field thought = field[field["reasoning_content"] ? "reasoning_content" : "reasoning"]) {
    add("reasoning_content", Value::string(thought.string(), optional_text));
  }
  std::string name = field["name"] ? field["name"].string() : "";
  if (const Field id = field["tool_call_id"]) {
    add("tool_call_id", call_id(id.string()));
    if (name.empty()) name = called_tools_[id.string()];
  }
  if (!name.empty()) add("name", Value::string(name, optional_text));
  messages_.push_back(std::move(message));
}

Value Conversation::read_call(const Field& field) {
  const Field function = field.function();
  const std::string name = function["name"].string();
  const std::string id = field["id"] ? field["id"].string() : field.path();
  called_tools_[id] = name;
  const jinja::Origin origin = require(field.path());
  const Field given = function["arguments"];
  Value arguments;
  if (!style_.arguments_as_text) {
    arguments = given.arguments(origin);
  } else {
    arguments =
        given.is_string() ? given.value(origin) : jinja::to_json(given.arguments(origin), {});
  }
  return Value::dict({entry("id", call_id(id)), entry("type", Value::string("function")),
                      entry("function", Value::dict({entry("name", Value::string(name, origin)),
                                                     entry("arguments", arguments)}))});
}

Value Conversation::call_id(const std::string& id) {
  if (!style_.short_ids) return Value::string(id, optional_text);
  const std::size_t number = id_numbers_.emplace(id, id_numbers_.size()).first->second;
  return Value::string(fmt::format("call{:05}", number), optional_text);
}

void Conversation::read_tools(const Field& tools) {
  jinja::Items all;
  for (const Field& tool : tools.items()) {
    const Field name = tool.function()["name"];
    if (!is_tool_name(name.string())) name.refuse("must be 1 to 128 letters, digits and _-.:/");
    if (offered_.contains(name.string())) name.refuse("repeats an earlier tool's");
    all.push_back(tool.value(require(fmt::format("{} ('{}')", tool.path(), name.string()))));
    auto& text_parameters = offered_[name.string()];
    const Field properties = tool.function()["parameters"]["properties"];
    if (!properties || !properties.json().is_object()) continue;
    for (auto schema = properties.json().begin(); schema != properties.json().end(); ++schema) {
      if (allows_string(*schema)) text_parameters.insert(schema.key());
    }
  }
  if (!all.empty()) tools_ = Value::list(std::move(all));
}

void Conversation::read_tool_choice(const Field& choice) {
  if (!choice || (choice.is_string() && choice.string() == "auto")) return;
  if (!choice.is_string()) {
    const Field name = choice.function()["name"];
    if (!offered_.contains(name.string())) {
      name.refuse(fmt::format("is '{:.128}', which is not among the tools", name.string()));
    }
    forced_tool_ = name.string();
    return;
  }
  if (choice.string() != "required") choice.refuse("must be none, auto, required or a function");
  if (offered_.empty()) choice.refuse("is \"required\", but there are no tools");
  forced_tool_ = offered_.size() == 1 ? offered_.begin()->first : "";
}

void Conversation::read_template_arguments(const Field& arguments) {
  if (!arguments) return;
  for (const char* key : {"messages", "tools", "add_generation_prompt", "bos_token", "eos_token"}) {
    if (arguments[key]) arguments[key].refuse("cannot be set");
  }
  template_arguments_ = arguments.value(optional_text).entries();
}

bool Conversation::has_system_message() const {
  return std::ranges::count(messages_, "system", &Message::role) > 0;
}

Value Conversation::messages(SystemTurns kept) const {
  std::vector<Message> turns;
  bool joins_next = false;  // the last turn is a system message's text, made a user's
  for (Message message : messages_) {
    const bool moves = message.role == "system" && kept != SystemTurns::all;
    const bool leads = turns.empty() || turns.back().role == "system";
    if (moves && !(leads && kept == SystemTurns::leading)) message.role = "user";
    if ((moves || joins_next) && !turns.empty() && turns.back().role == message.role) {
      turns.back().content = paragraphs(std::move(turns.back().content), message.content);
    } else {
      turns.push_back(std::move(message));
    }
    joins_next = moves;
  }
  jinja::Items all;
  for (Message& turn : turns) {
    const bool is_null = style_.null_content && turn.has_calls && turn.content.size() == 0;
    // The role is one of four known words, and some templates build a control token from it.
    jinja::Entries fields{entry("role", Value::string(turn.role)),
                          entry("content", is_null ? Value() : Value(std::move(turn.content)))};
    fields.insert(fields.end(), turn.other_fields.begin(), turn.other_fields.end());
    all.push_back(Value::dict(std::move(fields)));
  }
  return Value::list(std::move(all));
}

void Conversation::check_complete(const Text& prompt) const {
  auto missing = required_;
  for (const Text::Run& run : prompt.runs()) missing.erase(run.origin);
  if (!missing.empty()) {
    throw InputError("the model's chat template would leave out {}", missing.begin()->second);
  }
}

}  // namespace baton
