// A chat template, parsed and then rendered with a conversation.

#include "runtime/text/jinja/template.hpp"

#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "runtime/text/utf8.hpp"
#include "tests/fuzz/target.hpp"
#include "tests/text/jinja_examples.hpp"

namespace baton::fuzz {
namespace {

constexpr std::string_view conversation = R"({
  "bos_token": "<s>", "eos_token": "</s>", "add_generation_prompt": true,
  "tools": [{"type": "function", "function": {"name": "weather", "description": "Looks up.",
    "parameters": {"type": "object", "required": ["city"],
                   "properties": {"city": {"type": "string", "description": "Where."}}}}}],
  "messages": [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "Is it 🌦 in Zürich?\n"},
    {"role": "assistant", "content": "<think>Ask.</think>", "tool_calls": [{"id": "call00001",
      "type": "function", "function": {"name": "weather", "arguments": {"city": "Zürich"}}}]},
    {"role": "tool", "tool_call_id": "call00001", "content": "{\"rain\": 0.5}"}]})";

// What the examples leave out.
constexpr std::string_view templates[] = {
    R"({{ bos_token }}
{%- if tools %}<tools>{{ tools|map(attribute='function')|list|tojson }}</tools>{% endif %}
{%- for message in messages %}
<|{{ message.role }}|>{{ message['content'].split('</think>')[-1].lstrip() }}
  {%- for call in message.get('tool_calls', []) %}{{ call.function.arguments|items|list }}
  {%- endfor %}{{ eos_token if not loop.last and loop.nextitem.role != 'tool' }}
{%- endfor %})",
    "{{ n[-9223372036854775807 - 1:9223372036854775807:-2], range(9, -9, -4), 3 ** 39 // -1 }}",
    "{{ 1e308 * 9, 2.5 // 0.5, -1.5 % 2, 2 ** -1, '1e9'|float|int, -3|abs, [n] * 2 < [n + n] }}",
    "{{ dict(d, c=n).keys(), d.values()|reverse|last, namespace(d, e=1).b, d == d, n|min|e }}",
    "{{ word.splitlines(), word.rsplit(none, 1), word.rstrip().capitalize(), 'é' in word }}",
    "{{ rows|rejectattr('v', 'none')|sort(attribute='k.0', reverse=true)|map('string')|list }}",
    "{{ 1 is boolean, 1 is integer, 1 is float, 1 is number, 1 is true, 1 is false, 1 is even }}",
    "{{ 6 is divisibleby 3, n is sameas(n), n|select('in', n)|sum(start=1), range is callable }}",
    "{% for a in n %}{{ loop.previtem, loop.revindex0, loop.length, loop }}{% endfor %}"};

jinja::Value make_variables() {
  auto variables = nlohmann::ordered_json::parse(conversation);
  variables.update(nlohmann::ordered_json::parse(jinja::example_variables));
  return jinja::value_from_json(variables, 1);
}

}  // namespace

std::vector<std::string> seeds() {
  std::vector<std::string> sources(std::begin(templates), std::end(templates));
  for (const auto& example : jinja::examples) sources.emplace_back(example.first);
  return sources;
}

void consume(std::string_view input) {
  static const jinja::Value variables = make_variables();
  const jinja::Text text = jinja::Template(input).render(variables);
  BATON_ASSERT(valid_utf8_prefix(text.view()) == text.size());
  // Each byte has one origin, which decides whether it may spell a control token.
  std::size_t covered = 0;
  for (const jinja::Text::Run& run : text.runs()) {
    BATON_ASSERT(run.end > covered);
    covered = run.end;
  }
  BATON_ASSERT(covered == text.size());
}

}  // namespace baton::fuzz
