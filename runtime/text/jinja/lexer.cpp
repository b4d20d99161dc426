#include "runtime/text/jinja/lexer.hpp"

#include <algorithm>
#include <cctype>
#include <charconv>

#include "base/error.hpp"
#include "runtime/text/jinja/text.hpp"

namespace baton::jinja {
namespace {

using Kind = Lexeme::Kind;
constexpr std::size_t npos = std::string_view::npos;

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_word(char c) { return c == '_' || std::isalnum(static_cast<unsigned char>(c)) != 0; }

// Without a byte order mark or the last newline, and with every line ending as "\n".
std::string normalised(std::string_view source) {
  if (source.starts_with("\uFEFF")) source.remove_prefix(3);
  std::string text;
  for (std::size_t i = 0; i < source.size(); ++i) {
    if (source.substr(i).starts_with("\r\n")) continue;
    text += source[i] == '\r' ? '\n' : source[i];
  }
  if (text.ends_with('\n')) text.pop_back();
  return text;
}

class Lexer {
 public:
  Lexer(std::string_view source, int& line) : rest_(source), line_(line) {}

  std::vector<Lexeme> run() {
    while (!rest_.empty()) {
      std::size_t tag = rest_.find('{');
      while (tag != npos && peek(tag + 1) != '{' && peek(tag + 1) != '%' && peek(tag + 1) != '#') {
        tag = rest_.find('{', tag + 1);
      }
      read_data(tag);
      if (tag != npos) read_tag();
    }
    add(Kind::end, "");
    return std::move(lexemes_);
  }

 private:
  char peek(std::size_t ahead) const { return ahead < rest_.size() ? rest_[ahead] : '\0'; }
  void add(Kind kind, std::string_view text) {
    lexemes_.push_back({kind, std::string(text), line_});
  }

  std::string_view take(std::size_t count) {
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(taken.size());
    line_ += static_cast<int>(std::ranges::count(taken, '\n'));
    if (!taken.empty()) at_line_start_ = taken.back() == '\n';
    return taken;
  }

  bool accept(std::string_view text) {
    return rest_.starts_with(text) && !take(text.size()).empty();
  }
  void skip_space() { take(rest_.size() - stripped(rest_, Ends::left).size()); }

  void read_data(std::size_t tag) {
    std::string_view data = rest_.substr(0, tag);
    if (tag != npos && peek(tag + 2) == '-') {
      data = stripped(data, Ends::right);
    } else if (tag != npos && peek(tag + 1) != '{' && peek(tag + 2) != '+') {
      const std::size_t last_line = data.rfind('\n') + 1;
      if ((last_line > 0 || at_line_start_) &&
          stripped(data.substr(last_line), Ends::left).empty()) {
        data = data.substr(0, last_line);
      }
    }
    if (!data.empty()) add(Kind::data, data);
    take(tag);
  }

  void read_tag() {
    const char kind = take(2)[1];
    if (!accept("-")) accept("+");
    if (kind == '#') {
      const std::size_t end = rest_.find("#}");
      if (end == npos) throw InputError("a comment is never closed");
      take(end > 0 && (rest_[end - 1] == '-' || rest_[end - 1] == '+') ? end - 1 : end);
      accept_close("#}");
      return;
    }
    add(kind == '{' ? Kind::open_output : Kind::open_block, "");
    const std::size_t first = lexemes_.size();
    int braces = 0;
    for (skip_space(); braces > 0 || !accept_close(kind == '{' ? "}}" : "%}"); skip_space()) {
      if (rest_.empty()) throw InputError("a tag is never closed");
      braces += peek(0) == '{' ? 1 : peek(0) == '}' ? -1 : 0;
      read_lexeme();
    }
    if (kind == '%' && lexemes_.size() == first + 1 && lexemes_.back().text == "raw") {
      read_raw();
    } else {
      add(Kind::close, "");
    }
  }

  // Leaves the lexemes of `{% raw %}`, then the text as it stands, before its `{% endraw %}`.
  void read_raw() {
    add(Kind::close, "");
    for (std::size_t tag = rest_.find("{%"); tag != npos; tag = rest_.find("{%", tag + 2)) {
      if (stripped(rest_.substr(tag + 2), Ends::left, "-+ \t\n").starts_with("endraw")) {
        read_data(tag);
        return;
      }
    }
    throw InputError("'raw' is never closed");
  }

  bool accept_close(std::string_view close) {
    const char sign = peek(0) == '-' || peek(0) == '+' ? peek(0) : '\0';
    if (!rest_.substr(sign != '\0' ? 1 : 0).starts_with(close)) return false;
    take(close.size() + (sign != '\0' ? 1 : 0));
    if (sign == '-') skip_space();
    if (sign == '\0' && close != "}}") accept("\n");
    return true;
  }

  void read_lexeme() {
    if (peek(0) == '"' || peek(0) == '\'') return read_string();
    if (is_digit(peek(0))) return read_number();
    if (is_word(peek(0))) {
      return add(Kind::name, take(std::ranges::find_if_not(rest_, is_word) - rest_.begin()));
    }
    for (const std::string_view pair : {"==", "!=", "<=", ">=", "//", "**"}) {
      if (accept(pair)) return add(Kind::symbol, pair);
    }
    add(Kind::symbol, take(first_character(rest_).size()));
  }

  void read_number() {
    std::size_t end = 0;
    const auto digits_from = [&](std::size_t at) {
      while (is_digit(peek(at))) end = ++at;
    };
    digits_from(0);
    const bool is_index = lexemes_.back().text == ".";  // as in `rows.0.1`
    if (!is_index && peek(end) == '.') digits_from(end + 1);
    if (!is_index && (peek(end) == 'e' || peek(end) == 'E')) {
      digits_from(end + (peek(end + 1) == '-' || peek(end + 1) == '+' ? 2 : 1));
    }
    add(Kind::number, take(end));
  }

  void read_string() {
    const std::string_view quote = take(1);
    std::string text;
    while (!accept(quote)) {
      if (rest_.empty()) throw InputError("a string is never closed");
      if (accept("\\")) {
        text += read_escape();
      } else {
        text += take(1);
      }
    }
    add(Kind::string, text);
  }

  std::string read_escape() {
    constexpr std::string_view letters = "abfnrtv\\'\"";
    if (const std::size_t at = letters.find(peek(0)); at != npos) {
      take(1);
      return {"\a\b\f\n\r\t\v\\'\""[at]};
    }
    if (accept("\n")) return "";
    const std::size_t count = accept("x") ? 2 : accept("u") ? 4 : accept("U") ? 8 : 0;
    if (count == 0) return "\\";
    const std::string_view digits = take(count);
    std::uint32_t code = 0;
    const char* end = std::from_chars(digits.data(), digits.data() + digits.size(), code, 16).ptr;
    if (std::cmp_not_equal(end - digits.data(), count)) {
      throw InputError("an escape needs {} hexadecimal digits", count);
    }
    return encode_character(code);
  }

  std::string_view rest_;
  int& line_;
  bool at_line_start_ = true;
  std::vector<Lexeme> lexemes_;
};

}  // namespace

std::vector<Lexeme> lex(std::string_view source, int& line) {
  return Lexer(normalised(source), line).run();
}

}  // namespace baton::jinja
