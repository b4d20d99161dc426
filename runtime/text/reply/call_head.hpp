#pragma once

#include <string>

#include "runtime/text/reply/call_reader.hpp"

namespace baton {

// Reads the start of a call: tags.call, the tool's name, and tags.name_end. White space may stand
// between them, and so may an id in markup that starts as name_end does.
class CallHead {
 public:
  explicit CallHead(const CallTags& tags) : tags_(tags) {}

  // False if the byte is not part of the head. Without a name_end, that is how a good head ends.
  bool take(char c) {
    if (matched_ < tags_.call.size()) {
      if (c != tags_.call[matched_]) return matched_ == 0 && is_blank(c);
      ++matched_;
      return true;
    }
    if (name_.empty() && is_blank(c)) return true;
    if (!name_ended_ && is_tool_name({&c, 1})) return is_tool_name(name_ += c);
    if (name_.empty()) return false;
    name_ended_ = true;
    if (tags_.name_end.empty()) return false;
    if (ending_.empty() && is_blank(c)) return true;
    ending_ += c;
    return ending_.front() == tags_.name_end.front() && ending_.size() <= max_ending;
  }

  bool is_complete() const { return name_ended_ && ending_.ends_with(tags_.name_end); }

  // Of a complete head. Not empty.
  std::string_view name() const {
    std::string_view name = name_;
    if (!tags_.names_are_ids) return name;
    constexpr std::string_view prefix = "functions.";
    if (name.starts_with(prefix) && name != prefix) name.remove_prefix(prefix.size());
    const std::size_t colon = name.find_last_not_of("0123456789");
    const bool is_numbered = colon != std::string::npos && colon > 0 && name[colon] == ':';
    return is_numbered ? name.substr(0, colon) : name;
  }

 private:
  static constexpr std::size_t max_ending = 128;

  const CallTags& tags_;
  std::size_t matched_ = 0;  // of tags.call
  std::string name_;
  bool name_ended_ = false;
  std::string ending_;
};

}  // namespace baton
