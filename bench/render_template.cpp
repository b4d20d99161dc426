// Renders a template once for each set of variables in a JSON list, for check_templates.py. Prints
// a list of {"text": ...} or {"error": ...}. With "chat", the list holds OpenAI requests instead.

#include <nlohmann/json.hpp>

#include "base/file.hpp"
#include "runtime/text/chat.hpp"
#include "runtime/text/jinja/template.hpp"

namespace baton {
namespace {

using OrderedJson = nlohmann::ordered_json;

std::string render(const std::string& source, const OrderedJson& input, bool as_chat) {
  if (!as_chat)
    return std::string(jinja::Template(source).render(jinja::value_from_json(input, 1)).view());
  std::string text;
  const ChatFormat format(Metadata{{{"tokenizer.chat_template", source}}});
  for (const ChatPrompt::Part& part : format.render(input).parts) text += part.text;
  return text;
}

void render_all(const char* template_path, const char* inputs_path, bool as_chat) {
  const std::string source = read_file(template_path, jinja::max_source);
  OrderedJson results = OrderedJson::array();
  for (const OrderedJson& input : OrderedJson::parse(read_file(inputs_path, jinja::max_text))) {
    try {
      results.push_back({{"text", render(source, input, as_chat)}});
    } catch (const InputError& error) {
      results.push_back({{"error", error.what()}});
    }
  }
  fmt::print("{}\n", results.dump());
}

}  // namespace
}  // namespace baton

int main(int argc, char** argv) try {
  const bool as_chat = argc == 4 && std::string_view(argv[3]) == "chat";
  if (argc != 3 && !as_chat)
    throw baton::InputError("usage: render_template TEMPLATE INPUTS [chat]");
  baton::render_all(argv[1], argv[2], as_chat);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
