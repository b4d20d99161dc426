#pragma once

// An OpenAI request's messages and tools, as the values that a template expects.

#include <nlohmann/json_fwd.hpp>

#include "runtime/text/jinja/value.hpp"
#include "runtime/text/reply/formats.hpp"

namespace baton {

// Where a template looks for past reasoning.
enum class ReasoningPlace {
  reasoning_content,
  thinking_field,  // which cannot stand beside both content and calls
  thinking_part,   // of the content
};

// How one template wants past replies.
struct CallStyle {
  bool arguments_as_text = false;
  bool null_content = false;  // beside the calls, where others want ""
  CallIds ids = CallIds::any;
  ReasoningPlace reasoning = ReasoningPlace::reasoning_content;
  bool needs_descriptions = false;  // of tools, which a request may leave out
};

// Which system messages stay so. The text of the others joins the nearest user turn.
enum class SystemTurns { all, leading, none };

class Conversation {
 public:
  // Throws InputError naming the field at fault.
  Conversation(const nlohmann::ordered_json& request, const CallStyle& style);

  // Lists the tools in the system message, for a template that does not.
  void describe_tools(const ToolFormat& format);

  jinja::Value messages(SystemTurns kept) const;
  bool has_system_message() const;

  // None if there are none, or `tool_choice` rules them out.
  const jinja::Value& tools() const { return tools_; }
  const OfferedTools& offered() const { return offered_; }

  // Set if the reply must be a call: the tool's name, or "" for any.
  const std::optional<std::string>& forced_tool() const { return forced_tool_; }

  const jinja::Entries& template_arguments() const { return template_arguments_; }

  // Throws InputError if the prompt has nothing of some message, call or tool.
  void check_complete(const jinja::Text& prompt) const;

 private:
  struct Message {
    std::string role;
    jinja::Text content;
    std::optional<jinja::Text> reasoning;
    jinja::Entries other_fields;
    bool has_calls = false;
  };

  class Field;

  void read_message(const Field& field);
  jinja::Value value_of(Message message) const;
  jinja::Value read_call(const Field& field);
  void rename_call(const std::string& id, const std::string& name);
  jinja::Value call_id(const std::string& id, jinja::Origin origin);
  void read_tools(const Field& tools);
  void read_tool_choice(const Field& choice);
  void read_template_arguments(const Field& arguments);

  // A new origin, for text that the prompt must show.
  jinja::Origin require(std::string what);

  CallStyle style_;
  std::vector<Message> messages_;
  jinja::Value tools_;
  OfferedTools offered_;
  std::optional<std::string> forced_tool_;
  jinja::Entries template_arguments_;
  std::map<std::string, std::string> called_tools_;  // by the call's id
  std::map<std::string, std::string> new_ids_;       // likewise
  std::size_t calls_ = 0;
  std::map<jinja::Origin, std::string> required_;
};

}  // namespace baton
