#include <doctest/doctest.h>

#include <random>

#include "runtime/text/reply/formats.hpp"
#include "runtime/text/utf8.hpp"
#include "tests/text/transcript.hpp"

namespace baton {
namespace {

enum Format { hermes, xml, llama, mistral_list, mistral_id, mistral };

std::unique_ptr<ReplyParser> parser_for(std::size_t format, bool starts_in_reasoning = false) {
  return make_reply_parser({.reasoning = reasoning_formats.data(),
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
  CHECK(pushed(llama, R"({"age")") == R"({"age")");
}

TEST_CASE("a reply has the same parts however it is divided, and no letter is lost") {
  std::mt19937 random(1);
  for (int round = 0; round < 10000; ++round) {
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
    // No marker or key has this letter.
    if (example.format != mistral_id)
      REQUIRE(std::ranges::count(whole, '\xA9') == std::ranges::count(reply, '\xA9'));
  }
}

}  // namespace
}  // namespace baton
