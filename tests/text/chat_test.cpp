#include "runtime/text/chat.hpp"

#include <nlohmann/json.hpp>

#include "tests/support/mentions.hpp"
#include "tests/text/transcript.hpp"

namespace baton {
namespace {

using testing::check_refuses;
using testing::transcript;
using Request = nlohmann::ordered_json;

const std::string plain = "{% for m in messages %}<{{ m.role }}>{{ m.content }}{% endfor %}";

// Writes each past call as `call`, which sees it as `c`.
std::string with_calls(const std::string& call) {
  return "{% for t in tools or [] %}({{ t.function.name }}){% endfor %}"
         "{% for m in messages %}<{{ m.role }}>{{ m.content }}{{ m.tool_call_id }}"
         "{% for c in m.tool_calls|map(attribute='function') %}" +
         call + "{% endfor %}{% endfor %}";
}

const std::string hermes =
    with_calls(R"(<tool_call>{"name": "{{ c.name }}", "arguments": {{ c.arguments|tojson }}})");

ChatPrompt render(const std::string& source, const Request& request) {
  return ChatFormat(Metadata{{{"tokenizer.chat_template", source}}}).render(request);
}

std::string text_of(const ChatPrompt& prompt) {
  std::string text;
  for (const ChatPrompt::Part& part : prompt.parts) text += part.text;
  return text;
}

Request saying(const std::vector<std::pair<std::string, Request>>& turns) {
  Request request;
  for (const auto& [role, content] : turns)
    request["messages"].push_back({{"role", role}, {"content", content}});
  return request;
}

Request offering(const Request& choice = "auto") {
  Request request = saying({{"user", "Hi"}});
  request["tools"] = Request::parse(R"([{"type": "function", "function": {"name": "g"}},
    {"function": {"name": "f", "parameters": {"properties": {"s": {"type": ["string", "null"]}}}}}])");
  request["tool_choice"] = choice;
  return request;
}

Request after_call(const std::string& arguments) {
  Request request = offering();
  const Request call = {{"id", "call_1"}, {"function", {{"name", "f"}, {"arguments", arguments}}}};
  request["messages"].push_back(
      {{"role", "assistant"}, {"content", nullptr}, {"tool_calls", {call}}});
  request["messages"].push_back({{"role", "tool"}, {"content", "ok:"}, {"tool_call_id", "call_1"}});
  return request;
}

TEST_CASE("only the template's own text is marked as the template's") {
  const Metadata metadata{{{"tokenizer.chat_template", "{{ bos_token }}" + plain + "{{ extra }}"},
                           {"tokenizer.ggml.model", std::string("llama")}}};
  Request request = saying({{"user", "<user>"}});
  request["chat_template_kwargs"]["extra"] = "<s>";
  const auto parts = ChatFormat(metadata).render(request).parts;
  REQUIRE(parts.size() == 2);
  CHECK((parts[0].text == "<s><user>" && parts[0].from_template));
  CHECK((parts[1].text == "<user><s>" && !parts[1].from_template));
}

TEST_CASE("developer messages, null content, text parts and reasoning are normalised") {
  const auto parts =
      Request::parse(R"([{"type": "text", "text": "a"}, {"type": "text", "text": "b"}])");
  Request request = saying({{"developer", "S"}, {"user", parts}, {"assistant", nullptr}});
  request["messages"][2]["reasoning"] = "Hm";
  CHECK(text_of(render(plain + "{{ messages[2].reasoning_content }}", request)) ==
        "<system>S<user>a\nb<assistant>Hm");
}

TEST_CASE("system messages move only as far as the template needs") {
  const Request request = saying({{"system", "A"},
                                  {"system", "B"},
                                  {"user", "1"},
                                  {"assistant", "2"},
                                  {"system", "C"},
                                  {"user", "3"}});
  const auto keeping = [&](const std::string& condition) {
    return text_of(render("{% for m in messages %}{% if m.role != 'system' or " + condition +
                              " %}<{{ m.role[0] }}>{{ m.content }}{% endif %}{% endfor %}",
                          request));
  };
  CHECK(keeping("true") == "<s>A<s>B<u>1<a>2<s>C<u>3");
  CHECK(keeping("loop.first") == "<s>A\n\nB<u>1<a>2<u>C\n\n3");
  CHECK(keeping("raise_exception('No.')") == "<u>A\n\nB\n\n1<a>2<u>C\n\n3");
}

TEST_CASE("past calls reach the template in the form that it needs") {
  const Request request = after_call(R"({"s":1})");
  CHECK(text_of(render(hermes, request)).ends_with(R"("arguments": {"s": 1}}<tool>ok:call_1)"));
  const std::string mistral =
      with_calls("[TOOL_CALLS]{{ c.name }}[CALL_ID][ARGS]{{ c.arguments }}");
  CHECK(text_of(render(mistral, request)).ends_with(R"([ARGS]{"s":1}<tool>ok:call00000)"));
}

TEST_CASE("the reply's format follows from how the template writes calls") {
  const std::string xml = with_calls("<tool_call><function={{ c.name }}>{{ c.arguments.key }}");
  CHECK(transcript(*render(xml, offering()).parser,
                   {"<tool_call><function=f><parameter=s>1</parameter></function>"}) ==
        R"(«name»f«arguments»{"s": "1"})");
  CHECK(render(hermes, offering()).parser->markers() ==
        std::vector<std::string>{"<tool_call>", "</tool_call>"});
  CHECK(transcript(*render(plain + "<think>\n", saying({{"user", "Hi"}})).parser, {"a</think>b"}) ==
        "«reasoning»a«content»b");
}

TEST_CASE("tool_choice hides the tools, or starts the call") {
  const ChatPrompt none = render(hermes, offering("none"));
  CHECK(text_of(none) == "<user>Hi");
  CHECK(none.parser->markers().empty());
  const ChatPrompt any = render(hermes, offering("required"));
  CHECK(text_of(any) == "(g)(f)<user>Hi<tool_call>\n{\"name\": \"");
  CHECK(transcript(*any.parser, {"g\"}"}) == "«name»g«arguments»{}");
  const ChatPrompt named = render(hermes, offering({{"function", {{"name", "f"}}}}));
  CHECK(transcript(*named.parser, {" {}}\n</tool_call>"}) == "«name»f«arguments»{}");
}

TEST_CASE("a model's template for tools is used only with tools") {
  const ChatFormat format(Metadata{
      {{"tokenizer.chat_template", plain}, {"tokenizer.chat_template.tool_use", "!" + hermes}}});
  CHECK(text_of(format.render(offering())) == "!(g)(f)<user>Hi");
  CHECK(text_of(format.render(offering("none"))) == "<user>Hi");
}

TEST_CASE("what cannot be rendered is refused by name") {
  const auto refuses = [](const std::string& source, const Request& request,
                          std::initializer_list<std::string_view> parts) {
    check_refuses([&] { render(source, request); }, parts);
  };
  check_refuses([] { ChatFormat(Metadata{}); }, {"no chat template"});
  refuses(plain, Request::object(), {"at least one message"});
  refuses(plain, {{"messages", {1}}}, {"messages[0] must be an object"});
  refuses(plain, saying({{"robot", "a"}}), {"messages[0].role"});
  refuses(plain, saying({{"user", 1}}), {"messages[0].content"});
  refuses(plain, saying({{"user", Request::parse(R"([{"type": "image_url"}])")}}),
          {"messages[0].content[0]", "image_url"});
  refuses("{{ raise_exception('Not so.') }}", saying({{"system", "a"}}), {"Not so."});
  refuses("{{ messages[0].content }}", saying({{"user", "a"}, {"tool", "b"}}),
          {"leave out messages[1]"});
  refuses(plain, offering(), {"leave out tools[0] ('g')"});
  refuses(with_calls(""), after_call("{}"), {"leave out messages[1].tool_calls[0]"});
  refuses(with_calls("{{ c }}"), offering(), {"format for calls is unknown"});
  refuses(hermes, after_call("{\"s\":"), {"messages[1].tool_calls[0].function.arguments", "JSON"});
  refuses(hermes, after_call(std::string(100'000, '[')), {"too deep"});
  refuses(hermes, offering({{"function", {{"name", "h"}}}}), {"tool_choice", "'h'"});
  refuses(hermes + "<think>", offering("required"), {"tool_choice", "reasoning"});
  Request overriding = offering();
  overriding["chat_template_kwargs"]["messages"] = 1;
  refuses(hermes, overriding, {"chat_template_kwargs.messages"});
}

}  // namespace
}  // namespace baton
