#pragma once

// How models mark the parts of a reply. A new format is an entry here, and perhaps a CallReader.

#include <array>

#include "runtime/text/reply/call_reader.hpp"

namespace baton {

struct ReasoningFormat {
  std::string_view open;
  std::string_view close;
};

inline constexpr std::array reasoning_formats{ReasoningFormat{"<think>", "</think>"},
                                              ReasoningFormat{"[THINK]", "[/THINK]"}};

struct ToolFormat {
  // A call starts with these around the tool's name. A template that writes a past call so, white
  // space aside, has this format; and a reply that is started so must be a call.
  std::string_view before_name;
  std::string_view after_name;
  std::string_view turn_start;  // must come just before, where the call's own text is no evidence

  std::unique_ptr<CallReader> (*read)(const CallContext&);
  std::string_view open;
  std::string_view close;
  std::string_view separator;    // between calls that share one `open`
  bool may_be_unmarked = false;  // a reply that starts with "{" may be a call
  bool has_short_ids = false;    // the template insists on ids of nine letters and digits
  std::array<std::string_view, 2> inner_markers;
};

inline constexpr std::array tool_formats{
    // Hermes, Qwen2.5 and Qwen3
    ToolFormat{.before_name = "<tool_call>\n{\"name\": \"",
               .after_name = "\", \"arguments\":",
               .read = read_json_call,
               .open = "<tool_call>",
               .close = "</tool_call>"},
    // Qwen3-Coder
    ToolFormat{.before_name = "<tool_call>\n<function=",
               .after_name = ">\n",
               .read = read_xml_call,
               .open = "<tool_call>",
               .close = "</tool_call>"},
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
               .has_short_ids = true},
    // Mistral Small 3.2
    ToolFormat{.before_name = "[TOOL_CALLS]",
               .after_name = "[CALL_ID]",
               .read = read_bracket_call,
               .open = "[TOOL_CALLS]",
               .has_short_ids = true,
               .inner_markers = {"[CALL_ID]", "[ARGS]"}},
    // Devstral and Ministral 3
    ToolFormat{.before_name = "[TOOL_CALLS]",
               .after_name = "[ARGS]",
               .read = read_bracket_call,
               .open = "[TOOL_CALLS]",
               .inner_markers = {"[ARGS]"}},
};

struct ReplySettings {
  const ReasoningFormat* reasoning = nullptr;
  bool starts_in_reasoning = false;
  const ToolFormat* calls = nullptr;  // null if no tools are on offer
  OfferedTools tools;
  std::string opening;  // the start of a call that ends the prompt
};

std::unique_ptr<ReplyParser> make_reply_parser(ReplySettings settings);

}  // namespace baton
