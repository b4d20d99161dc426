#include "runtime/text/conversation.hpp"

#include <nlohmann/json.hpp>

#include "base/text.hpp"
#include "runtime/text/jinja/printing.hpp"
#include "runtime/text/jinja/template.hpp"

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

// The tool, with an empty description if it has none.
Value with_description(const Value& tool) {
  jinja::Entries fields = tool.entries();
  for (auto& [key, value] : fields) {
    if (key.text().view() != "function") continue;
    jinja::Entries function = value.entries();
    function.push_back(entry("description", Value::string("")));  // the first of a name counts
    value = Value::dict(std::move(function));
  }
  return Value::dict(std::move(fields));
}

bool holds_reasoning(std::string_view content) {
  return std::ranges::any_of(reasoning_formats, [&](const ReasoningFormat& format) {
    return content.contains(format.close);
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
    message.reasoning = Text(thought.string(), optional_text);
  }
  std::string name = field["name"] ? field["name"].string() : "";
  if (const Field id = field["tool_call_id"]) {
    add("tool_call_id", call_id(id.string(), optional_text));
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
  rename_call(id, name);
  const jinja::Origin origin = require(field.path());
  const Field given = function["arguments"];
  Value arguments;
  if (!style_.arguments_as_text) {
    arguments = given.arguments(origin);
  } else {
    arguments =
        given.is_string() ? given.value(origin) : jinja::to_json(given.arguments(origin), {});
  }
  const bool id_has_name = style_.ids == CallIds::name_and_number;
  return Value::dict({entry("id", call_id(id, id_has_name ? origin : optional_text)),
                      entry("type", Value::string("function")),
                      entry("function", Value::dict({entry("name", Value::string(name, origin)),
                                                     entry("arguments", arguments)}))});
}

void Conversation::rename_call(const std::string& id, const std::string& name) {
  new_ids_[id] = style_.ids == CallIds::nine_characters
                     ? fmt::format("call{:05}", calls_)
                     : fmt::format("functions.{}:{}", name, calls_);
  ++calls_;
}

Value Conversation::call_id(const std::string& id, jinja::Origin origin) {
  if (style_.ids == CallIds::any) return Value::string(id, origin);
  if (!new_ids_.contains(id)) rename_call(id, "unknown");
  return Value::string(new_ids_[id], origin);
}

void Conversation::read_tools(const Field& tools) {
  jinja::Items all;
  for (const Field& tool : tools.items()) {
    const Field name = tool.function()["name"];
    if (!is_tool_name(name.string())) name.refuse("must be 1 to 128 letters, digits and _-.:/");
    if (offered_.contains(name.string())) name.refuse("repeats an earlier tool's");
    all.push_back(tool.value(require(fmt::format("{} ('{}')", tool.path(), name.string()))));
    if (style_.needs_descriptions) all.back() = with_description(all.back());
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

void Conversation::describe_tools(const ToolFormat& format) {
  Text text("## Tools\n\nYou can call these tools:\n\n");
  for (const Value& tool : tools_.items()) {
    text.append(jinja::to_json(tool, {}));
    text.append("\n");
  }
  text.append(
      fmt::format("\nTo call one, write exactly this, with its name and its arguments as a JSON "
                  "object:\n{}NAME{}ARGUMENTS{}{}",
                  format.before_name, format.after_name, format.after_arguments, format.close));
  if (messages_.front().role != "system") messages_.insert(messages_.begin(), {.role = "system"});
  messages_.front().content = paragraphs(std::move(messages_.front().content), text);
}

bool Conversation::has_system_message() const {
  return std::ranges::contains(messages_, "system", &Message::role);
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
  for (Message& turn : turns) all.push_back(value_of(std::move(turn)));
  return Value::list(std::move(all));
}

Value Conversation::value_of(Message message) const {
  // The role is one of four known words, and some templates build a control token from it.
  jinja::Entries fields{entry("role", Value::string(message.role))};
  const auto part = [](std::string_view type, Text text) {
    return Value::dict({entry("type", Value::string(type)), entry(type, std::move(text))});
  };
  const bool is_null = style_.null_content && message.has_calls && message.content.size() == 0;
  Value content = is_null ? Value() : Value(message.content);
  if (message.reasoning && style_.reasoning == ReasoningPlace::reasoning_content) {
    message.other_fields.push_back(entry("reasoning_content", *message.reasoning));
  } else if (message.reasoning && style_.reasoning == ReasoningPlace::thinking_field) {
    message.other_fields.push_back(
        entry("thinking", message.has_calls ? paragraphs(*message.reasoning, message.content)
                                            : *message.reasoning));
    if (message.has_calls) content = Value::string("");
  } else if (message.reasoning && message.reasoning->size() > 0) {
    content = Value::list({part("thinking", *message.reasoning), part("text", message.content)});
  }
  fields.push_back(entry("content", std::move(content)));
  fields.append_range(message.other_fields);
  return Value::dict(std::move(fields));
}

void Conversation::check_complete(const Text& prompt) const {
  auto missing = required_;
  for (const Text::Run& run : prompt.runs()) missing.erase(run.origin);
  if (!missing.empty()) {
    throw InputError("the model's chat template would leave out {}", missing.begin()->second);
  }
}

}  // namespace baton
