#pragma once

// How models mark the parts of a reply. A new format is an entry here, and perhaps a CallReader.

#include <array>

#include "runtime/text/reply/call_reader.hpp"

namespace baton {

struct ReasoningFormat {
  std::string_view open;
  std::string_view close;
  std::string_view open_token;  // where `open` is more than one token
};

inline constexpr std::array reasoning_formats{
    ReasoningFormat{.open = "<think>", .close = "</think>"},
    ReasoningFormat{.open = "[THINK]", .close = "[/THINK]"},
    ReasoningFormat{
        .open = "<|channel>thought", .close = "<channel|>", .open_token = "<|channel>"}};

// The ids that a model was trained on.
enum class CallIds {
  any,
  nine_characters,
  name_and_number,  // functions.NAME:0
};

struct ToolFormat {
  // A call starts with these around the tool's name. A template that writes a past call so, white
  // space aside, has this format; and a reply that is started so must be a call.
  std::string_view before_name;
  std::string_view after_name;
  std::string_view turn_start;  // must come just before, where the call's own text is no evidence

  std::unique_ptr<CallReader> (*read)(const CallContext&);  // null for calls in channels
  std::string_view open;
  std::string_view close;
  std::string_view separator;    // between calls that share one `open`
  bool is_block = false;         // calls share one `open`, and each starts with tags.call
  bool may_be_unmarked = false;  // a reply that starts with "{" may be a call
  CallIds ids = CallIds::any;
  CallTags tags;
  std::array<std::string_view, 2> trailers;      // may follow a call, and mean nothing
  std::array<std::string_view, 2> other_tokens;  // control tokens that are none of the above

  // What follows the arguments, where some templates write calls but never list the tools.
  std::string_view after_arguments;
};

inline constexpr CallTags dsml_tags{.call = "<｜DSML｜invoke name=\"",
                                    .name_end = "\">",
                                    .key = "<｜DSML｜parameter name=\"",
                                    .key_end = "\">",
                                    .value_end = "</｜DSML｜parameter>",
                                    .call_end = "</｜DSML｜invoke>"};

inline constexpr std::array tool_formats{
    // Hermes, Qwen2.5, Qwen3 and Qwen3-Next
    ToolFormat{.before_name = "<tool_call>\n{\"name\": \"",
               .after_name = "\", \"arguments\":",
               .read = read_json_call,
               .open = "<tool_call>",
               .close = "</tool_call>"},
    // Qwen3-Coder and Qwen3.5
    ToolFormat{.before_name = "<tool_call>\n<function=",
               .after_name = ">\n",
               .read = read_xml_call,
               .open = "<tool_call>",
               .close = "</tool_call>",
               .tags = {.call = "<function=",
                        .name_end = ">",
                        .key = "<parameter=",
                        .key_end = ">",
                        .value_end = "</parameter>",
                        .call_end = "</function>",
                        .values_have_own_lines = true}},
    // Llama 3.1 to 3.3
    ToolFormat{.before_name = "{\"name\": \"",
               .after_name = "\", \"parameters\":",
               .turn_start = "<|end_header_id|>",
               .read = read_json_call,
               .open = "<|python_tag|>",
               .separator = ";",
               .may_be_unmarked = true},
    // Mistral, up to Nemo
    ToolFormat{.before_name = "[TOOL_CALLS][{\"name\": \"",
               .after_name = "\", \"arguments\":",
               .read = read_json_call,
               .open = "[TOOL_CALLS]",
               .close = "]",
               .separator = ",",
               .ids = CallIds::nine_characters},
    // Mistral Small 3.2
    ToolFormat{.before_name = "[TOOL_CALLS]",
               .after_name = "[CALL_ID]",
               .read = read_named_call,
               .open = "[TOOL_CALLS]",
               .ids = CallIds::nine_characters,
               .tags = {.name_end = "[ARGS]"},
               .other_tokens = {"[CALL_ID]"}},
    // Devstral and Ministral 3
    ToolFormat{.before_name = "[TOOL_CALLS]",
               .after_name = "[ARGS]",
               .read = read_named_call,
               .open = "[TOOL_CALLS]",
               .tags = {.name_end = "[ARGS]"}},
    // gpt-oss
    ToolFormat{.before_name = " to=functions.", .after_name = "<|channel|>commentary"},
    // Gemma 4
    ToolFormat{.before_name = "<|tool_call>call:",
               .after_name = "{",
               .read = read_gemma_call,
               .open = "<|tool_call>",
               .close = "<tool_call|>",
               .tags = {.call = "call:", .name_end = "{", .value = "<|\"|>"}},
    // DeepSeek V3 and R1
    ToolFormat{
        .before_name = "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>",
        .after_name = "\n```json\n",
        .read = read_named_call,
        .open = "<｜tool▁calls▁begin｜>",
        .close = "<｜tool▁calls▁end｜>",
        .is_block = true,
        .tags = {.call = "<｜tool▁call▁begin｜>function<｜tool▁sep｜>", .name_end = "```json"},
        .trailers = {"```", "<｜tool▁call▁end｜>"},
        .other_tokens = {"<｜tool▁call▁begin｜>", "<｜tool▁sep｜>"},
        .after_arguments = "\n```<｜tool▁call▁end｜>"},
    // DeepSeek V3.1
    ToolFormat{.before_name = "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>",
               .after_name = "<｜tool▁sep｜>",
               .read = read_named_call,
               .open = "<｜tool▁calls▁begin｜>",
               .close = "<｜tool▁calls▁end｜>",
               .is_block = true,
               .tags = {.call = "<｜tool▁call▁begin｜>", .name_end = "<｜tool▁sep｜>"},
               .trailers = {"<｜tool▁call▁end｜>"},
               .after_arguments = "<｜tool▁call▁end｜>"},
    // Kimi K2
    ToolFormat{.before_name = "<|tool_calls_section_begin|><|tool_call_begin|>functions.",
               .after_name = ":",
               .read = read_named_call,
               .open = "<|tool_calls_section_begin|>",
               .close = "<|tool_calls_section_end|>",
               .is_block = true,
               .ids = CallIds::name_and_number,
               .tags = {.call = "<|tool_call_begin|>",
                        .name_end = "<|tool_call_argument_begin|>",
                        .names_are_ids = true},
               .trailers = {"<|tool_call_end|>"}},
    // GLM-4.5 to 5
    ToolFormat{.before_name = "<tool_call>",
               .after_name = "\n",
               .read = read_xml_call,
               .open = "<tool_call>",
               .close = "</tool_call>",
               .tags = {.key = "<arg_key>",
                        .key_end = "</arg_key>",
                        .value = "<arg_value>",
                        .value_end = "</arg_value>",
                        .call_end = "</tool_call>"}},
    // MiniMax-M2
    ToolFormat{.before_name = "<minimax:tool_call>\n<invoke name=\"",
               .after_name = "\">\n",
               .read = read_xml_call,
               .open = "<minimax:tool_call>",
               .close = "</minimax:tool_call>",
               .is_block = true,
               .tags = {.call = "<invoke name=\"",
                        .name_end = "\">",
                        .key = "<parameter name=\"",
                        .key_end = "\">",
                        .value_end = "</parameter>",
                        .call_end = "</invoke>"}},
    // DeepSeek V3.2
    ToolFormat{.before_name = "<｜DSML｜function_calls>\n<｜DSML｜invoke name=\"",
               .after_name = "\">\n",
               .read = read_xml_call,
               .open = "<｜DSML｜function_calls>",
               .close = "</｜DSML｜function_calls>",
               .is_block = true,
               .tags = dsml_tags,
               .other_tokens = {"｜DSML｜"}},
    // DeepSeek V4
    ToolFormat{.before_name = "<｜DSML｜tool_calls>\n<｜DSML｜invoke name=\"",
               .after_name = "\">\n",
               .read = read_xml_call,
               .open = "<｜DSML｜tool_calls>",
               .close = "</｜DSML｜tool_calls>",
               .is_block = true,
               .tags = dsml_tags,
               .other_tokens = {"｜DSML｜"}},
};

struct ReplySettings {
  const ReasoningFormat* reasoning = nullptr;
  bool starts_in_reasoning = false;
  const ToolFormat* calls = nullptr;  // null if no tools are on offer
  OfferedTools tools;
  std::string opening;  // the start of a call that ends the prompt
};

// For a reply whose parts are set off by the markers of its formats, which have a reader.
std::unique_ptr<ReplyParser> make_reply_parser(ReplySettings settings);

// For a reply in OpenAI's harmony format: messages whose headers name a channel and a recipient.
std::unique_ptr<ReplyParser> make_channel_parser(ReplySettings settings);

}  // namespace baton
