#include <nlohmann/json.hpp>

#include <random>

#include "runtime/text/jinja/template.hpp"
#include "runtime/text/utf8.hpp"
#include "tests/support/mentions.hpp"
#include "tests/text/jinja_examples.hpp"

namespace baton::jinja {
namespace {

using testing::check_refuses;

Text run(std::string_view source) {
  static const Value variables =
      value_from_json(nlohmann::ordered_json::parse(example_variables), 1);
  return Template(source).render(variables);
}

std::string repeat(std::string_view text, int count) {
  std::string all;
  while (count-- > 0) all += text;
  return all;
}

TEST_CASE("templates render as they do in transformers") {
  for (const auto& example : examples) {
    INFO(std::string(example.first));
    CHECK(std::string(run(example.first).view()) == std::string(example.second));
  }
}

TEST_CASE("a byte keeps its origin through every operation on strings") {
  const Text text =
      run("{% macro m(x) %}[{{ x }}]{% endmacro %}"
          "{{ m((word|trim|upper)[:3].split('L')|join('-')|tojson) ~ d|list|first }}");
  std::string marked;
  std::size_t begin = 0;
  for (const auto [end, origin] : text.runs()) {
    const std::string_view bytes = text.view().substr(begin, end - begin);
    marked += origin == from_template ? std::string(bytes) : fmt::format("<{}>", bytes);
    begin = end;
  }
  CHECK(marked == "[\"<Hé>-\"]<b>");
}

TEST_CASE("a template's errors name the line and the cause") {
  check_refuses([] { run("\n\n{% if 1 %}"); }, {"line 3", "'endif'"});
  check_refuses([] { run("\n{{ 1 + }}"); }, {"line 2", "a value"});
  check_refuses([] { run("{{ 'a }}"); }, {"line 1", "never closed"});
  check_refuses([] { run("{% include 'a' %}"); }, {"include"});
  check_refuses([] { run("{% break %}"); }, {"outside a loop"});
  check_refuses([] { run("a\n{{ nothing.b }}"); }, {"line 2", "'nothing' is undefined"});
  check_refuses([] { run("{{ 'a' + 1 }}"); }, {"a string", "an integer"});
  check_refuses([] { run("{{ 1 // 0 }}"); }, {"zero"});
  check_refuses([] { run("{{ 2 ** 64 }}"); }, {"overflows"});
  check_refuses([] { run("\n{{ raise_exception('Not so.') }}"); }, {"line 2", "Not so."});
}

TEST_CASE("a template that runs away is stopped") {
  const auto looping = [](std::string_view step, int count) {
    run(
        fmt::format("{{% set s = namespace(x='a') %}}{{% for i in range({}) %}}{{% set s.x = {} %}}"
                    "{{% endfor %}}{{{{ s.x }}}}",
                    count, step));
  };
  check_refuses([] { run(std::string(2 * max_source, 'a')); }, {"limit"});
  for (const std::string_view opening : {"(", "[", "not ", "-", "1+", "1 if 1 else "}) {
    check_refuses([&] { run("{{ " + repeat(opening, 9999) + "1 }}"); }, {"deeper"});
  }
  check_refuses([] { run(repeat("{% if 1 %}", 9999)); }, {"deeper"});
  check_refuses([] { run("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}"); }, {"deeper"});
  check_refuses([&] { looping("[s.x]", 9999); }, {"deeper"});
  check_refuses([&] { looping("s.x + s.x", 99); }, {"grows beyond"});
  check_refuses([&] { looping("[s.x, s.x]", 99); }, {"too much work"});
  check_refuses([&] { looping("range(99999)|sum", 99999); }, {"too much work"});
  check_refuses([] { run("{{ range(10 ** 12) }}"); }, {"range"});
}

TEST_CASE("the work that a long request allows cannot be spent on memory") {
  const Value variables = Value::dict({{Value::string("x"), Text(std::string(8 * megabyte, 'a'))}});
  check_refuses([&] { Template("{{ x * 9 }}").render(variables); }, {"grows beyond"});
  check_refuses([&] { Template("{{ [" + repeat("x ~ 1, ", 99) + "] }}").render(variables); },
                {"memory"});
}

TEST_CASE("spliced templates render as valid UTF-8 or are refused") {
  std::mt19937 random(1);
  int rendered = 0;
  for (int i = 0; i < 20000; ++i) {
    std::string source(examples[random() % std::size(examples)].first);
    const std::string_view donor = examples[random() % std::size(examples)].first;
    const std::size_t at = random() % source.size();
    const std::size_t from = random() % donor.size();
    const std::size_t removed = random() % 6;
    source.replace(at, removed, donor.substr(from, random() % 9));
    INFO(source);
    try {
      const Text text = run(source);
      REQUIRE(valid_utf8_prefix(text.view()) == text.size());
      ++rendered;
    } catch (const InputError& error) {
      testing::check_mentions(error.what(), {"chat template"});
    }
  }
  CHECK(rendered > 2000);
}

}  // namespace
}  // namespace baton::jinja
