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

// What a template writes around a turn's calls, and for each call, which it sees as `c` and `id`.
struct CallSyntax {
  std::string open, call, close;
};

std::string each_argument(const std::string& body) {
  return "{% for k, v in c.arguments.items() %}" + body + "{% endfor %}";
}

const std::string bare_value = "{{ v if v is string else v|tojson }}";
const std::string dsml_call =
    "<｜DSML｜invoke name=\"{{ c.name }}\">" +
    each_argument("<｜DSML｜parameter name=\"{{ k }}\" string=\"{{ (v is string)|tojson }}\">" +
                  bare_value + "</｜DSML｜parameter>\n") +
    "</｜DSML｜invoke>\n";
const CallSyntax deepseek{
    "<｜tool▁calls▁begin｜>",
    "<｜tool▁call▁begin｜>{{ c.name }}<｜tool▁sep｜>{{ c.arguments }}<｜tool▁call▁end｜>",
    "<｜tool▁calls▁end｜>"};
const CallSyntax kimi{"<|tool_calls_section_begin|>",
                      "<|tool_call_begin|>{{ id }}<|tool_call_argument_begin|>{{ "
                      "c.arguments|tojson }}<|tool_call_end|>",
                      "<|tool_calls_section_end|>"};
const CallSyntax harmony{
    "<|start|>assistant",
    " to=functions.{{ c.name }}<|channel|>commentary<|message|>{{ c.arguments|tojson }}<|end|>",
    ""};
const std::vector<CallSyntax> syntaxes{
    deepseek,
    kimi,
    {deepseek.open,
     "<｜tool▁call▁begin｜>function<｜tool▁sep｜>{{ c.name }}\n```json\n{{ c.arguments "
     "}}\n```<｜tool▁call▁end｜>\n",
     deepseek.close},
    harmony,
    {"",
     "<|tool_call>call:{{ c.name }}{ " +
         each_argument("{{ k }}:{{ '<|\"|>' + v + '<|\"|>' if v is string else v }}{{ '' if "
                       "loop.last else ',' }}") +
         "}<tool_call|>",
     ""},
    {"",
     "<tool_call>{{ c.name }}" +
         each_argument("<arg_key>{{ k }}</arg_key><arg_value>" + bare_value + "</arg_value>") +
         "</tool_call>",
     ""},
    {"<minimax:tool_call>\n",
     "<invoke name=\"{{ c.name }}\">" +
         each_argument("<parameter name=\"{{ k }}\">" + bare_value + "</parameter>") +
         "</invoke>\n",
     "</minimax:tool_call>"},
    {"<｜DSML｜function_calls>\n", dsml_call, "</｜DSML｜function_calls>"},
    {"<｜DSML｜tool_calls>\n", dsml_call, "</｜DSML｜tool_calls>"}};

// The calls stand between "@" and "@".
std::string writing(const CallSyntax& syntax, const std::string& tools = "{{ tools|tojson }}") {
  return tools +
         "{% for m in messages %}{{ m.content }}{{ m.tool_call_id }}{% if m.tool_calls %}@" +
         syntax.open + "{% for call in m.tool_calls %}{% set c, id = call.function, call.id %}" +
         syntax.call + "{% endfor %}" + syntax.close + "@{% endif %}{% endfor %}";
}

TEST_CASE("the calls that a template writes are read back, wherever the text is divided") {
  const std::string arguments = R"({"s": "1\n<\"é\", }", "n": [2, 3]})";
  Request request = after_call(arguments);
  request["messages"][1]["tool_calls"].push_back(
      {{"function", {{"name", "g"}, {"arguments", "{}"}}}});
  for (const CallSyntax& syntax : syntaxes) {
    const ChatFormat format(Metadata{{{"tokenizer.chat_template", writing(syntax)}}});
    const std::string prompt = text_of(format.render(request));
    const std::size_t begin = prompt.find('@') + 1;
    const std::string reply = prompt.substr(begin, prompt.rfind('@') - begin);
    INFO(reply);
    for (std::size_t at = 0; at < reply.size(); at += first_utf8_step(reply.substr(at)).length) {
      REQUIRE(
          transcript(*format.render(offering()).parser, {reply.substr(0, at), reply.substr(at)}) ==
          "«name»f«arguments»" + arguments + "«name»g«arguments»{}");
    }
  }
}

TEST_CASE("Kimi's calls and results get the ids that it was trained on") {
  CHECK(text_of(render(writing(kimi), after_call("{}"))).ends_with("@ok:functions.f:0"));
}

TEST_CASE("the system message lists the tools where DeepSeek's template does not") {
  const ChatPrompt prompt = render(writing(deepseek, ""), offering());
  CHECK(text_of(prompt).contains(R"({"name": "g"})"));
  CHECK(std::ranges::any_of(prompt.parts, [](const ChatPrompt::Part& part) {
    return part.from_template && part.text.contains("NAME<｜tool▁sep｜>");
  }));
  CHECK_FALSE(text_of(render(writing(deepseek), offering())).contains("NAME"));
}

TEST_CASE("a template with channels sees a description for every tool") {
  Request request = offering();
  request["tools"][1]["function"]["description"] = "F";
  const std::string tools =
      "{% for t in tools %}{{ t.function.name + t.function.description }}{% endfor %}";
  CHECK(text_of(render(writing(harmony, tools), request)) == "gfFHi");
}

TEST_CASE("past reasoning goes where the template looks for it") {
  Request request = saying({{"user", "a"}, {"assistant", "b"}});
  request["messages"][1]["reasoning_content"] = "Hm";
  const std::string channels = plain + "{{ messages[1].thinking }}<|channel|>final";
  CHECK(text_of(render(channels, request)) == "<user>a<assistant>bHm<|channel|>final");
  const std::string parts =
      "{% for m in messages %}{% if m.content is string %}{{ m.content }}{% else %}"
      "[THINK]{{ m.content[0].thinking }}[/THINK]{{ m.content[1].text }}{% endif %}{% endfor %}";
  CHECK(text_of(render(parts, request)) == "a[THINK]Hm[/THINK]b");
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
