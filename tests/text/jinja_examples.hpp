#pragma once

#include <string_view>
#include <utility>

namespace baton::jinja {

inline constexpr std::string_view example_variables = R"({
    "word": " héllo ", "n": [3, 1, 2], "d": {"b": 1.0, "a": [true, null, "é\n"]},
    "rows": [{"k": "x", "v": 1}, {"k": "y"}, {"k": "X", "v": 3}]})";

// Each is what jinja2 gives.
inline constexpr std::pair<std::string_view, std::string_view> examples[] = {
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

}  // namespace baton::jinja
