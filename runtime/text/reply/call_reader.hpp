#pragma once

#include <algorithm>
#include <map>
#include <memory>
#include <set>

#include "runtime/text/chat.hpp"

namespace baton {

inline constexpr std::string_view reply_blanks = " \t\r\n";
inline bool is_blank(char c) { return reply_blanks.contains(c); }

inline bool is_tool_name(std::string_view name) {
  return !name.empty() && name.size() <= 128 && std::ranges::all_of(name, [](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') ||
           std::string_view("_-.:/").contains(c);
  });
}

// How many bytes at the end of `text` could be the start of `marker`.
inline std::size_t partial_marker(std::string_view text, std::string_view marker) {
  std::size_t size = std::min(text.size(), marker.size());
  while (!text.ends_with(marker.substr(0, size))) --size;
  return size;
}

// Each tool's name, and those of its parameters that take a string.
using OfferedTools = std::map<std::string, std::set<std::string>, std::less<>>;

struct ReplyPieces {
  std::vector<ReplyPiece> all;

  void add(ReplyPiece::Kind kind, std::string_view text) {
    if (text.empty()) return;
    if (all.empty() || all.back().kind != kind || kind == ReplyPiece::Kind::tool_name) {
      all.push_back({kind, ""});
    }
    all.back().text += text;
  }
};

// The markers within a call, for the readers that serve several formats.
struct CallTags {
  std::string_view call;  // before the name
  std::string_view name_end;
  std::string_view key;
  std::string_view key_end;
  std::string_view value;
  std::string_view value_end;
  std::string_view call_end;
  bool values_have_own_lines = false;  // so a line break at either end is not part of one
  bool names_are_ids = false;          // as in functions.NAME:0
};

struct CallContext {
  ReplyPieces& out;
  const OfferedTools& tools;
  bool is_marked;  // false if only the name of an offered tool can tell a call from other JSON
  const CallTags& tags;
  std::string_view close;  // the format's
};

// Reads one tool call, from after its marker. It sees one byte at a time, so how the text arrives
// cannot matter. Until it gives a name, the caller keeps the text to show as content instead.
class CallReader {
 public:
  explicit CallReader(const CallContext& context) : context_(context) {}
  virtual ~CallReader() = default;

  // False if the byte is not part of the call, which has then ended, well or not.
  virtual bool take(char c) = 0;

  // Gives up what is held back. Called once, if it has given a name.
  virtual void finish() = 0;

  bool has_name() const { return has_name_; }

 protected:
  void give_name(std::string_view name) {
    has_name_ = true;
    context_.out.add(ReplyPiece::Kind::tool_name, name);
  }
  void give_arguments(std::string_view text) {
    context_.out.add(ReplyPiece::Kind::tool_arguments, text);
  }
  void give_content(std::string_view text) { context_.out.add(ReplyPiece::Kind::content, text); }
  const CallContext& context() const { return context_; }
  const CallTags& tags() const { return context_.tags; }

 private:
  CallContext context_;
  bool has_name_ = false;
};

// {"name": "f", "arguments": {...}}, or with "parameters".
std::unique_ptr<CallReader> read_json_call(const CallContext& context);

// Tags around the name and each key and value: <function=f><parameter=key>value</parameter>...
std::unique_ptr<CallReader> read_xml_call(const CallContext& context);

// A name between tags, and then JSON: f[ARGS]{...}. An id may follow the name: f[CALL_ID]id[ARGS]
std::unique_ptr<CallReader> read_named_call(const CallContext& context);

// call:f{key:<|"|>value<|"|>}
std::unique_ptr<CallReader> read_gemma_call(const CallContext& context);

}  // namespace baton
