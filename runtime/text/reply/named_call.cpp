#include "runtime/text/reply/call_head.hpp"
#include "runtime/text/reply/json_scanner.hpp"

namespace baton {
namespace {

class NamedCall : public CallReader {
 public:
  using CallReader::CallReader;

  bool take(char c) override {
    if (!has_name()) {
      if (!head_.take(c)) return false;
      if (head_.is_complete()) give_name(head_.name());
      return true;
    }
    if (!has_arguments_) {
      if (is_blank(c)) return true;
      if (c == '<' || c == '`') {  // the call's end
        give_arguments("{}");
        return false;
      }
      has_arguments_ = true;
    }
    std::string text;
    const bool taken = scanner_.take(c, text);
    give_arguments(text);
    return taken;
  }

  void finish() override {}

 private:
  CallHead head_{tags()};
  JsonScanner scanner_;
  bool has_arguments_ = false;
};

}  // namespace

std::unique_ptr<CallReader> read_named_call(const CallContext& context) {
  return std::make_unique<NamedCall>(context);
}

}  // namespace baton
