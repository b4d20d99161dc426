#pragma once

// An OpenAI request's messages and tools, as the values that a template expects.

#include <nlohmann/json_fwd.hpp>

#include "runtime/text/jinja/value.hpp"
#include "runtime/text/reply/call_reader.hpp"

namespace baton {

// How one template wants past tool calls.
struct CallStyle {
  bool arguments_as_text = false;
  bool null_content = false;  // beside the calls, where others want ""
  bool short_ids = false;
};

// Which system messages stay so. The text of the others joins the nearest user turn.
enum class SystemTurns { all, leading, none };

class Conversation {
 public:
  // Throws InputError naming the field at fault.
  Conversation(const nlohmann::ordered_json& request, const CallStyle& style);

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
    jinja::Entries other_fields;
    bool has_calls = false;
  };

  class Field;

  void read_message(const Field& field);
  jinja::Value read_call(const Field& field);
  jinja::Value call_id(const std::string& id);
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
  std::map<std::string, std::size_t> id_numbers_;
  std::map<jinja::Origin, std::string> required_;
};

}  // namespace baton
