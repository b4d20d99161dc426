#include <nlohmann/json.hpp>

#include <random>

#include "runtime/text/jinja/template.hpp"
#include "runtime/text/utf8.hpp"
#include "tests/support/mentions.hpp"

namespace baton::jinja {
namespace {

using testing::check_refuses;

Text run(std::string_view source) {
  static const Value variables = value_from_json(nlohmann::ordered_json::parse(R"({
    "word": " héllo ", "n": [3, 1, 2], "d": {"b": 1.0, "a": [true, null, "é\n"]},
    "rows": [{"k": "x", "v": 1}, {"k": "y"}, {"k": "X", "v": 3}]})"),
                                                 1);
  return Template(source).render(variables);
}

std::string repeat(std::string_view text, int count) {
  std::string all;
  while (count-- > 0) all += text;
  return all;
}

// Each is what jinja2 gives.
constexpr std::pair<std::string_view, std::string_view> examples[] = {
    {"  {% if true %}\n a\n  {% endif %}\nb\n", " a\nb"},
    {"a \n{{- 1 -}}\n b {# c -#} d\n {%+ if 1 +%}\n{% endif %}", "a1b d\n \n"},
    {"a\r\n{% raw %}{{ b }}{% endraw %}", "a\n{{ b }}"},
    {R"({{ '\u00e9\x41\q' "}}" }}{{ {'a': {'b': 1}} }})", R"(éA\q}}{'a': {'b': 1}})"},
    {"{{ -7 // 2, -7 % 3, 2 ** 10, 1 / 4, 1e20, 1 + 2 * 3 }}", "(-4, 2, 1024, 0.25, 1e+20, 7)"},
    {"{{ 1 < 2 < 2, 3 not in n, 'a' in d, not 1 == 2 }}", "(False, False, True, True)"},
    {"{{ 0 or 'a' }}{{ 1 and 2 }}{{ 'b' if nothing }}{{ 'ab' * 2 ~ none }}", "a2ababNone"},
    {"{{ word[2] }}{{ word[::-1] }}{{ n[-2:] }}{{ word|length }}{{ n[9] }}", "é olléh [1, 2]7"},
    {"{{ d }}", R"({'b': 1.0, 'a': [True, None, 'é\n']})"},
    {"{{ d|tojson }}", R"({"b": 1.0, "a": [true, null, "é\n"]})"},
    {"{{ ['🌦', {}]|tojson(indent=1, ensure_ascii=true) }}", "[\n \"\\ud83c\\udf26\",\n {}\n]"},
    {"{{ d|tojson(sort_keys=true, separators=(',', ':')) }}", R"({"a":[true,null,"é\n"],"b":1.0})"},
    {"{{ ' a b c'.split(none, 1), 'a.b.c'.rsplit('.', 1) }}", "(['a', 'b c'], ['a.b', 'c'])"},
    {"{{ word.strip(' ho').replace('l', 'L', 1) }}{{ 'a bC'|title }}", "éLlA Bc"},
    {"{{ word.find('l'), word.count('l'), word.endswith(('x', ' ')) }}", "(3, 2, True)"},
    {"{{ rows|selectattr('v')|map(attribute='k')|unique|join }}{{ n|sort }}", "x[1, 2, 3]"},
    {"{{ n|reject('odd')|list, n|max, n|sum, d|dictsort|first|first }}", "([2], 3, 6, 'a')"},
    {"{{ 'a\n\nb'|indent(2) }}{{ nothing|default('c') }}{{ '4.5'|int }}", "a\n\n  bc4"},
    {"{{ '<' + '>'|safe }}{{ '{}-{}'.format(1, 'a') }}", "&lt;>1-a"},
    {"{% for x in n if x > 1 %}{{ loop.index, loop.last }}{% endfor %}", "(1, False)(2, True)"},
    {"{% for x in [] %}a{% else %}b{% endfor %}{% for k, v in d|items %}{{ k }}{% endfor %}",
     "bba"},
    {"{% for x in range(9) %}{% if x == 1 %}{% continue %}{% elif x == 3 %}{% break %}{% endif %}"
     "{{ x }}{% endfor %}",
     "02"},
    {"{% set a = 0 %}{% set s = namespace(a=0) %}{% for x in n %}{% set a = a + x %}"
     "{% set s.a = s.a + a %}{% endfor %}{{ a, s.a }}",
     "(0, 6)"},
    {"{% macro f(x, y='.') %}{{ f(x - 1, y='!') if x }}{{ x ~ y }}{% endmacro %}{{ f(2) }}",
     "0!1!2."},
    {"{% set t|trim %} a {% endset %}{% filter upper %}{{ t }}b{% endfilter %}", "AB"},
    {"{% generation %}a{% endgeneration %}{{ strftime_now('%Y')|length }}", "a4"},
    {"{% if false %}{{ 1|unheard_of }}{% endif %}{{ d.c is defined, n is sequence }}",
     "(False, True)"},
};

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
