#include <doctest/doctest.h>

#include <random>

#include "runtime/text/reply/formats.hpp"
#include "runtime/text/utf8.hpp"
#include "tests/text/transcript.hpp"

namespace baton {
namespace {

// In the order of tool_formats.
enum Format {
  hermes,
  xml,
  llama,
  mistral_list,
  mistral_id,
  mistral,
  harmony,
  gemma,
  deepseek3,
  deepseek31,
  kimi,
  glm,
  minimax,
  deepseek32,
  deepseek4
};

std::unique_ptr<ReplyParser> parser_for(std::size_t format, bool starts_in_reasoning = false) {
  const auto make = format == harmony ? make_channel_parser : make_reply_parser;
  return make({.reasoning = format == gemma ? &reasoning_formats.back() : reasoning_formats.data(),
               .starts_in_reasoning = starts_in_reasoning,
               .calls = &tool_formats.at(format),
               .tools = {{"f", {"s"}}, {"g", {}}}});
}

struct Example {
  Format format;
  std::string reply;
  std::string parts;
};

const std::vector<Example> examples{
    {hermes, " a < b <tool \n", "«content» a < b <tool \n"},
    {hermes, "\n<think>\né </b>\n</think>\n\nYes <think>", "«reasoning»é </b>«content»Yes <think>"},
    {hermes, "<think>\n\n</think>\n\nYes", "«content»Yes"},
    {hermes, "<think>cut </thi", "«reasoning»cut </thi"},
    {hermes,
     "So:\n<tool_call>\n{\"name\": \"f\", \"arguments\": {\"s\": \"}\\\"</tool_call>é\"}}\n"
     "</tool_call>\n<tool_call>{\"name\": \"g\"}</tool_call>\n",
     R"(«content»So:«name»f«arguments»{"s": "}\"</tool_call>é"}«name»g«arguments»{})"},
    {hermes, R"(<tool_call>{"arguments": {"n": [1]}, "name": "g"}</tool_call> Done)",
     R"(«name»g«arguments»{"n": [1]}«content» Done)"},
    {hermes, R"(<tool_call>{"name": "g", "arguments": "{\"n\": 1}"})",
     R"(«name»g«arguments»{"n": 1})"},
    {hermes, "<tool_call>{\"name\": \"f\", \"arguments\": {\"s\": \"a\nb\"}</tool_call>",
     R"(«name»f«arguments»{"s": "a\nb"})"},
    {hermes, R"(<tool_call>{"name": "f", "arguments": {"s": "cu)",
     R"(«name»f«arguments»{"s": "cu)"},
    {hermes, R"(a <tool_call>{"name": "f)", R"(«content»a <tool_call>{"name": "f)"},
    {hermes, "<tool_call>{'name': 'é'}</tool_call>",
     "«content»<tool_call>{'name': 'é'}</tool_call>"},
    {hermes, R"(<tool_call>{"name": "g", "arguments": {}, "n": 1})",
     R"(«name»g«arguments»{}«content», "n": 1})"},
    {xml,
     "<tool_call>\n<function=f>\n<parameter=s>\n 1\n\"é\" </p>\n\n</parameter>\n<parameter=n>\n"
     "[1]\n</parameter>\n<parameter=b>True</parameter><parameter=t>x "
     "y</parameter>\n</function>\n</tool_call>",
     R"(«name»f«arguments»{"s": " 1\n\"é\" </p>\n", "n": [1], "b": true, "t": "x y"})"},
    {xml, "<tool_call><function=f><parameter=s>rm -r /tm", R"(«name»f«arguments»{"s": "rm -r /tm)"},
    {xml, "<tool_call><function=g> é", "«name»g«arguments»{}«content»é"},
    {xml, "<tool_call> <b>", "«content»<tool_call> <b>"},
    {llama, R"({"name": "f", "parameters": {"s": "a"}}; {"name": "g", "parameters": {}})",
     R"(«name»f«arguments»{"s": "a"}«name»g«arguments»{})"},
    {llama, R"(<|python_tag|>{"type": "function", "name": "g", "parameters": {}})",
     "«name»g«arguments»{}"},
    {llama, R"({"name": "Ann", "parameters": 1})", R"(«content»{"name": "Ann", "parameters": 1})"},
    {llama, "<|python_tag|>print(1)", "«content»<|python_tag|>print(1)"},
    {mistral_list, R"([TOOL_CALLS][{"name": "f", "arguments": {}, "id": "a"}, {"name": "g"}])",
     "«name»f«arguments»{}«name»g«arguments»{}"},
    {mistral_id, "[TOOL_CALLS]f[CALL_ID]abcdefghi[ARGS]{}", "«name»f«arguments»{}"},
    {mistral, R"(Hm[TOOL_CALLS]f[ARGS]{"s": "]"}[TOOL_CALLS]g[ARGS]{})",
     R"(«content»Hm«name»f«arguments»{"s": "]"}«name»g«arguments»{})"},
    {mistral, "[TOOL_CALLS]no such thing", "«content»[TOOL_CALLS]no such thing"},
    {harmony,
     "<|channel|>analysis<|message|>é <|<|end|><|start|>assistant<|channel|>final<|message|>Yes",
     "«reasoning»é <|«content»Yes"},
    {harmony,
     "<|channel|>commentary<|message|>So<|end|><|start|>assistant<|channel|>commentary "
     R"(to=functions.f <|constrain|>json<|message|>{"s": "é"})",
     R"(«content»So«name»f«arguments»{"s": "é"})"},
    {harmony,
     "<|channel|>analysis<|message|>a<|end|><|start|>assistant "
     "to=python<|channel|>analysis<|message|>b",
     "«reasoning»a\n\nb"},
    {harmony, "<|channel|>final<|message|>a<|end|><|start|>assistant<|chan", "«content»a"},
    {harmony, "too plain", "«content»too plain"},
    {gemma,
     "<|channel>thought\nHm\n<channel|><|tool_call>call:f{s:<|\"|>é,\"}<|\n<|\"|>,a "
     "b:{c:[1.5,None,{}],d:true}}<tool_call|>",
     R"(«reasoning»Hm«name»f«arguments»{"s": "é,\"}<|\n", "a b": {"c": [1.5, null, {}], "d": true}})"},
    {gemma, R"(<|tool_call>call:f{"s": "a, <b>", <|"|>t<|"|>: x}<tool_call|>call: me)",
     R"(«name»f«arguments»{"s": "a, <b>", "t": "x"}«content»call: me)"},
    {gemma, R"(<|tool_call>call:f{s:<|"|>rm -r /tm)", R"(«name»f«arguments»{"s": "rm -r /tm)"},
    {deepseek3,
     "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>f\n```json\n{\"s\": "
     "\"```\"}\n```<｜tool▁call▁end｜><｜tool▁calls▁end｜>",
     R"(«name»f«arguments»{"s": "```"})"},
    {deepseek31, "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>g<｜tool▁sep｜><｜tool▁call▁end｜> é",
     "«name»g«arguments»{}«content» é"},
    {deepseek31, "<｜tool▁calls▁begin｜><｜tool▂", "«content»<｜tool▁calls▁begin｜><｜tool▂"},
    {kimi,
     "<|tool_calls_section_begin|>\n<|tool_call_begin|> functions.a:b:12 "
     "<|tool_call_argument_begin|> {} "
     "<|tool_call_end|>\n<|tool_call_begin|>g2<|tool_call_argument_begin|>{}",
     "«name»a:b«arguments»{}«name»g2«arguments»{}"},
    {glm,
     "<tool_call>f\n<arg_key>s</arg_key>\n<arg_value>\n1é\n</arg_value>\n</"
     "tool_call>\n<tool_call>g</tool_call>",
     R"(«name»f«arguments»{"s": "\n1é\n"}«name»g«arguments»{})"},
    {glm, "<tool_call>f<arg_key>s</arg_key></tool_call>",
     R"(«name»f«arguments»{"s": "«content»</tool_call>)"},
    {glm, "<tool_call> is a tag", "«content»<tool_call> is a tag"},
    {minimax,
     R"(<minimax:tool_call><invoke name="f"><parameter name="s">1</parameter></minimax:tool_call>)",
     R"(«name»f«arguments»{"s": "1"})"},
    {deepseek4,
     R"(<｜DSML｜tool_calls><｜DSML｜invoke name="f"><｜DSML｜parameter name="s" string="false">null</｜DSML｜parameter>)"
     R"(<｜DSML｜parameter name="n" string="true">1é</｜DSML｜parameter></｜DSML｜invoke>)",
     R"(«name»f«arguments»{"s": null, "n": "1é"})"},
};

TEST_CASE("replies are split into their parts, also when cut short or malformed") {
  for (const Example& example : examples) {
    CHECK(testing::transcript(*parser_for(example.format), {example.reply}) == example.parts);
  }
}

TEST_CASE("reasoning that the prompt opened runs to its closing tag") {
  CHECK(testing::transcript(*parser_for(hermes, true), {"\nHm\n</think>\nYes"}) ==
        "«reasoning»Hm«content»Yes");
}

TEST_CASE("text is held back only while it may be a marker") {
  const auto pushed = [](Format format, std::string_view text) {
    return parser_for(format)->push(text).back().text;
  };
  CHECK(pushed(hermes, "a <tool") == "a");
  CHECK(pushed(hermes, "a <top") == "a <top");
  CHECK(pushed(hermes, R"(<tool_call>{"name": "f", "arguments": {"s)") == R"({"s)");
  CHECK(pushed(xml, "<tool_call><function=f><parameter=s>ab\n</") == R"({"s": "ab)");
  CHECK(pushed(gemma, R"(<|tool_call>call:f{s:<|"|>ab<|)") == R"({"s": "ab)");
  CHECK(pushed(harmony, "<|channel|>final<|message|>ab<|e") == "ab");
  CHECK(pushed(llama, R"({"age")") == R"({"age")");
}

TEST_CASE("a reply has the same parts however it is divided, and no letter is lost") {
  std::mt19937 random(1);
  for (int round = 0; round < 20000; ++round) {
    const Example& example = examples[random() % examples.size()];
    std::string reply = example.reply;
    const std::string& donor = examples[random() % examples.size()].reply;
    const std::size_t at = random() % reply.size();
    if (round % 2 == 0) reply.insert(at, donor.substr(random() % donor.size(), 12));
    if (round % 3 == 0) reply.resize(random() % reply.size());
    reply.resize(valid_utf8_prefix(reply));
    std::vector<std::string> chunks{""};
    for (const char byte : reply) {
      if ((byte & 0xC0) != 0x80 && random() % 3 == 0) chunks.emplace_back();
      chunks.back() += byte;
    }
    INFO(reply);
    const std::string whole = testing::transcript(*parser_for(example.format), {reply});
    REQUIRE(testing::transcript(*parser_for(example.format), chunks) == whole);
    // No marker has this letter, but an id or a header may.
    if (example.format != mistral_id && example.format != harmony)
      REQUIRE(std::ranges::count(whole, '\xA9') == std::ranges::count(reply, '\xA9'));
  }
}

}  // namespace
}  // namespace baton
