#include "runtime/text/jinja/printing.hpp"

#include <cmath>

#include "runtime/text/jinja/library.hpp"

namespace baton::jinja {
namespace {

std::string number_text(const Value& value) {
  if (value.is_integer()) return std::to_string(value.integer());
  std::string text = fmt::format("{}", value.number());
  return text.find_first_of(".en") == std::string::npos ? text + ".0" : text;
}

void represent_string(const Text& text, Text& out) {
  const bool doubled = text.find("'") != std::string::npos && text.find("\"") == std::string::npos;
  const std::string_view quote = doubled ? "\"" : "'";
  out.append(quote);
  out.append_mapped(text, [&](std::string_view character) {
    if (character == quote) return "\\" + std::string(quote);
    const std::uint32_t code = code_point(character);
    if (code == '\\' || code == '\n' || code == '\r' || code == '\t')
      return json_escaped(character);
    if (code < ' ' || (code >= 0x7F && code <= 0xA0)) return fmt::format("\\x{:02x}", code);
    if (code > 0xFF && is_space(character)) return json_escaped(character, true);
    return std::string(character);
  });
  out.append(quote);
}

// As Python's repr().
void represent(const Value& value, Text& out) {
  spend(step_work);
  if (value.is<String>()) return represent_string(value.text(), out);
  std::string_view separator;
  if (const auto* list = value.get_if<List>()) {
    out.append(list->is_tuple ? "(" : "[");
    for (const Value& item : list->items) {
      out.append(std::exchange(separator, ", "));
      represent(item, out);
    }
    return out.append(!list->is_tuple ? "]" : list->items.size() == 1 ? ",)" : ")");
  }
  if (value.is<Dict>()) {
    out.append("{");
    for (const auto& [key, item] : value.entries()) {
      out.append(std::exchange(separator, ", "));
      represent(key, out);
      out.append(": ");
      represent(item, out);
    }
    return out.append("}");
  }
  if (value.is<bool>()) return out.append(value.truthy() ? "True" : "False");
  if (value.is_number()) return out.append(number_text(value));
  if (value.is<None>()) return out.append("None");
  out.append(value.is<Undefined>() ? "Undefined" : fmt::format("<{}>", value.type_name()));
}

class JsonWriter {
 public:
  JsonWriter(const JsonStyle& style, Text& out) : style_(style), out_(out) {}

  void write(const Value& value) {
    spend(step_work);
    if (value.is<String>()) return write_string(value.text());
    if (value.is<List>()) return write_all("[", value.items(), "]");
    if (value.is<Dict>()) {
      if (!style_.sort_keys) return write_all("{", value.entries(), "}");
      const Value pairs = apply_filter("dictsort", value, {{true}});
      Entries entries;
      for (const Value& pair : pairs.items())
        entries.emplace_back(pair.items()[0], pair.items()[1]);
      return write_all("{", entries, "}");
    }
    if (value.is<None>()) return out_.append("null");
    if (value.is<bool>()) return out_.append(value.truthy() ? "true" : "false");
    if (!value.is_number() || !std::isfinite(value.number())) value.refuse("what JSON can hold");
    out_.append(number_text(value));
  }

 private:
  void write(const Entries::value_type& entry) {
    const Value& key = entry.first;
    write_string(key.is<String>() ? key.text() : to_json(key, {}));
    out_.append(style_.key_separator);
    write(entry.second);
  }

  void write_string(const Text& text) {
    out_.append("\"");
    out_.append_mapped(
        text, [&](auto character) { return json_escaped(character, style_.ensure_ascii); });
    out_.append("\"");
  }

  template <typename Member>
  void write_all(std::string_view open, const std::vector<Member>& members,
                 std::string_view close) {
    out_.append(open);
    ++depth_;
    for (const Member& member : members) {
      if (&member != members.data()) out_.append(style_.item_separator);
      break_line();
      write(member);
    }
    --depth_;
    if (!members.empty()) break_line();
    out_.append(close);
  }

  void break_line() {
    if (!style_.indent) return;
    spend(depth_);
    out_.append("\n");
    for (int i = 0; i < depth_; ++i) out_.append(*style_.indent);
  }

  const JsonStyle& style_;
  Text& out_;
  int depth_ = 0;
};

}  // namespace

void print(const Value& value, Text& out) {
  if (value.is<String>()) return out.append(value.text());
  if (!value.is<Undefined>()) represent(value, out);
}

Text printed(const Value& value) {
  Text text;
  print(value, text);
  return text;
}

Text to_json(const Value& value, const JsonStyle& style) {
  Text text;
  JsonWriter(style, text).write(value);
  return text;
}

std::string json_escaped(std::string_view character, bool ensure_ascii) {
  const std::uint32_t code = code_point(character);
  if (code >= ' ' && code != '"' && code != '\\' && (code < 0x7F || !ensure_ascii)) {
    return std::string(character);
  }
  const std::size_t known = std::string_view("\"\\\b\f\n\r\t").find(character);
  if (known != std::string::npos) return {'\\', "\"\\bfnrt"[known]};
  if (code < 0x10000) return fmt::format("\\u{:04x}", code);
  return fmt::format("\\u{:04x}\\u{:04x}", 0xD7C0 + (code >> 10), 0xDC00 + (code & 0x3FF));
}

Text html_escaped(const Value& value) {
  if (value.is<String>() && value.get_if<String>()->is_markup) return value.text();
  Text text;
  text.append_mapped(printed(value), [](std::string_view c) -> std::string_view {
    if (c == "&") return "&amp;";
    if (c == "<") return "&lt;";
    if (c == ">") return "&gt;";
    return c == "'" ? "&#39;" : c == "\"" ? "&#34;" : c;
  });
  return text;
}

}  // namespace baton::jinja
