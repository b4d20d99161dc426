#include "runtime/text/chat.hpp"

#include <nlohmann/json.hpp>

#include "base/text.hpp"
#include "runtime/text/conversation.hpp"
#include "runtime/text/jinja/template.hpp"
#include "runtime/text/reply/formats.hpp"

namespace baton {
namespace {

using jinja::Text;
using jinja::Value;

// What a template makes of this shows how it wants tool calls, and how its model writes them.
constexpr std::string_view sample_request = R"({
  "tools": [{"type": "function", "function": {"name": "sample_tool", "description": "sample_purpose",
    "parameters": {"type": "object", "required": ["key"],
                   "properties": {"key": {"type": "string", "description": "A key."}}}}}],
  "messages": [
    {"role": "user", "content": "Call it."},
    {"role": "assistant", "reasoning": "sample_thought", "tool_calls": [
      {"id": "1", "function": {"name": "sample_tool", "arguments": {"key": "sample_value"}}}]},
    {"role": "tool", "tool_call_id": "1", "content": "Done."}]})";

std::string without_blanks(std::string text) {
  std::erase_if(text, is_blank);
  return text;
}

// `sample` has no white space.
const ToolFormat* format_of(std::string_view sample) {
  const ToolFormat* found = nullptr;
  for (const ToolFormat& format : tool_formats) {
    const std::string call =
        fmt::format("{}{}sample_tool{}", format.turn_start, format.before_name, format.after_name);
    if (sample.contains(without_blanks(call))) found = &format;
  }
  return found;
}

// One of a model's templates, and what was learnt from trying it.
class Dialect {
 public:
  Dialect(const std::string& source, const Metadata& metadata)
      : template_(source),
        bos_(Tokenizer::spelling_of("bos", metadata)),
        eos_(Tokenizer::spelling_of("eos", metadata)) {
    for (const ReasoningFormat& format : reasoning_formats) {
      if (source.contains(format.open) || source.contains(format.close)) reasoning_ = &format;
    }
    learn_tool_calls();
    in_channels_ =
        source.contains("<|channel|>final") || (calls_ != nullptr && calls_->read == nullptr);
    style_.needs_descriptions = in_channels_;
    learn_reasoning_place();
  }

  ChatPrompt render(const nlohmann::ordered_json& request) const {
    Conversation conversation(request, style_);
    if (omits_tools_ && !conversation.offered().empty()) conversation.describe_tools(*calls_);
    Text text = render_whole(conversation);
    ReplySettings reply{.reasoning = reasoning_,
                        .starts_in_reasoning = opens_reasoning(text),
                        .tools = conversation.offered()};
    if (!reply.tools.empty()) {
      if (calls_ == nullptr) {
        throw InputError("tools are not supported: this model's format for calls is unknown");
      }
      reply.calls = calls_;
    }
    if (const auto& tool = conversation.forced_tool()) {
      if (reply.starts_in_reasoning) {
        throw InputError(
            "tool_choice cannot force a call, because this model's reply starts with "
            "reasoning; use \"auto\"");
      }
      reply.opening = fmt::format("{}{}{}", calls_->before_name, *tool,
                                  tool->empty() ? "" : calls_->after_name);
      text.append(reply.opening);
    }
    return {parts_of(text),
            (in_channels_ ? make_channel_parser : make_reply_parser)(std::move(reply))};
  }

 private:
  Text render_once(const Conversation& conversation, SystemTurns kept) const {
    jinja::Entries variables = conversation.template_arguments();
    const auto set_default = [&](std::string_view name, Value value) {
      variables.emplace_back(Value::string(name), std::move(value));  // the first of a name counts
    };
    set_default("messages", conversation.messages(kept));
    set_default("tools", conversation.tools());
    set_default("documents", {});
    set_default("add_generation_prompt", true);
    set_default("bos_token", Value::string(bos_));
    set_default("eos_token", Value::string(eos_));
    if (conversation.forced_tool()) set_default("enable_thinking", false);
    return template_.render(Value::dict(std::move(variables)));
  }

  // Moves system messages only as far as the template needs. The error is the first attempt's.
  Text render_whole(const Conversation& conversation) const {
    std::optional<std::string> first_error;
    for (const SystemTurns kept : {SystemTurns::all, SystemTurns::leading, SystemTurns::none}) {
      try {
        Text text = render_once(conversation, kept);
        conversation.check_complete(text);
        return text;
      } catch (const InputError& error) {
        if (!conversation.has_system_message()) throw;
        if (!first_error) first_error = error.what();
      }
    }
    throw InputError("{}", *first_error);
  }

  // Without white space. Empty if the template refuses the style.
  std::string render_sample(const CallStyle& style) const {
    try {
      const Conversation sample(nlohmann::ordered_json::parse(sample_request), style);
      return without_blanks(std::string(render_once(sample, SystemTurns::all).view()));
    } catch (const InputError&) {
      return "";
    }
  }

  void learn_tool_calls() {
    for (const bool null_content : {false, true}) {
      for (const bool as_text : {false, true}) {
        const std::string sample = render_sample({as_text, null_content, CallIds::nine_characters});
        const bool is_mangled =
            sample.contains("{'key':'sample_value'}") || sample.contains("\\\"sample_value");
        if (!sample.contains("sample_value") || is_mangled) continue;
        calls_ = format_of(sample);
        if (calls_ == nullptr) {  // the id may stand for the name
          calls_ = format_of(render_sample({as_text, null_content, CallIds::name_and_number}));
        }
        style_ = {as_text, null_content, calls_ != nullptr ? calls_->ids : CallIds::any};
        omits_tools_ = calls_ != nullptr && !calls_->after_arguments.empty() &&
                       !sample.contains("sample_purpose");
        return;
      }
    }
  }

  void learn_reasoning_place() {
    CallStyle trial = style_;
    trial.reasoning = ReasoningPlace::thinking_part;
    if (in_channels_) {
      style_.reasoning = ReasoningPlace::thinking_field;
    } else if (reasoning_ != nullptr &&
               render_sample(trial).contains(fmt::format("{}sample_thought", reasoning_->open))) {
      style_ = trial;
    }
  }

  bool opens_reasoning(const Text& prompt) const {
    return reasoning_ != nullptr && trim(prompt.view()).ends_with(reasoning_->open);
  }

  static std::vector<ChatPrompt::Part> parts_of(const Text& prompt) {
    std::vector<ChatPrompt::Part> parts;
    std::size_t begin = 0;
    for (const Text::Run& run : prompt.runs()) {
      const bool own = run.origin == jinja::from_template;
      if (parts.empty() || parts.back().from_template != own) parts.push_back({"", own});
      parts.back().text += prompt.view().substr(begin, run.end - begin);
      begin = run.end;
    }
    return parts;
  }

  jinja::Template template_;
  std::string bos_;
  std::string eos_;
  const ReasoningFormat* reasoning_ = nullptr;
  const ToolFormat* calls_ = nullptr;
  CallStyle style_;
  bool in_channels_ = false;
  bool omits_tools_ = false;
};

}  // namespace

struct ChatFormat::State {
  Dialect usual;
  std::optional<Dialect> for_tools;
};

ChatFormat::ChatFormat(const Metadata& metadata) {
  const auto* source = metadata.find<std::string>("tokenizer.chat_template");
  if (source == nullptr || trim(*source).empty()) {
    throw InputError("the model has no chat template (tokenizer.chat_template)");
  }
  State state{.usual = Dialect(*source, metadata)};
  if (const auto* other = metadata.find<std::string>("tokenizer.chat_template.tool_use")) {
    state.for_tools.emplace(*other, metadata);
  }
  state_ = std::make_shared<const State>(std::move(state));
}

ChatPrompt ChatFormat::render(const nlohmann::ordered_json& request) const {
  const bool has_tools = request.contains("tools") && !request["tools"].empty() &&
                         !(request.contains("tool_choice") && request["tool_choice"] == "none");
  return (has_tools && state_->for_tools ? *state_->for_tools : state_->usual).render(request);
}

}  // namespace baton
