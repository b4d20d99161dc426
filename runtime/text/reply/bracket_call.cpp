#include "runtime/text/reply/call_reader.hpp"
#include "runtime/text/reply/json_scanner.hpp"

namespace baton {
namespace {

class BracketCall : public CallReader {
 public:
  using CallReader::CallReader;

  bool take(char c) override {
    if (has_name()) {
      std::string text;
      const bool taken = scanner_.take(c, text);
      give_arguments(text);
      return taken;
    }
    if (head_.empty() && is_blank(c)) return true;
    head_ += c;
    const std::string_view name = std::string_view(head_).substr(0, head_.find('['));
    if (!is_tool_name(name) || head_.size() > max_head) return false;
    if (head_.ends_with("[ARGS]")) give_name(name);
    return true;
  }

  void finish() override {}

 private:
  static constexpr std::size_t max_head = 256;

  std::string head_;
  JsonScanner scanner_;
};

}  // namespace

std::unique_ptr<CallReader> read_bracket_call(const CallContext& context) {
  return std::make_unique<BracketCall>(context);
}

}  // namespace baton
