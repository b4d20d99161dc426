#include "runtime/text/jinja/template.hpp"

#include <nlohmann/json.hpp>

#include "runtime/text/jinja/evaluator.hpp"
#include "runtime/text/utf8.hpp"

namespace baton::jinja {
namespace {

template <typename Action>
auto naming_line(const Action& action) {
  int line = 1;
  try {
    return action(line);
  } catch (const InputError& error) {
    throw InputError("the chat template, line {}: {}", line, error.what());
  }
}

std::uint64_t size_of(const Value& value) {
  std::uint64_t size = step_work + (value.is<String>() ? value.text().size() : 0);
  if (value.is<List>()) {
    for (const Value& item : value.items()) size += size_of(item);
  } else if (value.is<Dict>()) {
    for (const auto& [key, item] : value.entries()) size += size_of(key) + size_of(item);
  }
  return size;
}

// Real templates scan the conversation again for each message, so the allowance grows with it.
std::uint64_t work_for(const Value& variables) {
  return std::min<std::uint64_t>(100'000'000 + 2000 * size_of(variables), 4'000'000'000);
}

Value convert(const nlohmann::ordered_json& json, Origin origin, int& depth) {
  const Descent descent(depth, max_nesting / 2);
  if (json.is_string()) return Value::string(json.get_ref<const std::string&>(), origin);
  if (json.is_boolean()) return json.get<bool>();
  if (json.is_number_float() || (json.is_number_unsigned() && json.get<std::int64_t>() < 0)) {
    return json.get<double>();
  }
  if (json.is_number()) return json.get<std::int64_t>();
  if (json.is_array()) {
    Items items;
    for (const auto& item : json) items.push_back(convert(item, origin, depth));
    return Value::list(std::move(items));
  }
  if (!json.is_object()) return {};
  Entries entries;
  for (auto entry = json.begin(); entry != json.end(); ++entry) {
    entries.emplace_back(Value::string(entry.key(), origin), convert(*entry, origin, depth));
  }
  return Value::dict(std::move(entries));
}

}  // namespace

Template::Template(std::string_view source) {
  if (source.size() > max_source) {
    throw InputError("the chat template is {}, over the limit of {}", format_bytes(source.size()),
                     format_bytes(max_source));
  }
  if (valid_utf8_prefix(source) != source.size())
    throw InputError("the chat template is not UTF-8");
  body_ = naming_line(
      [&](int& line) { return std::make_shared<const Node>(parse(lex(source, line), line)); });
}

Text Template::render(const Value& variables) const {
  Scope scope;
  for (const auto& [name, value] : variables.entries())
    scope.variables.emplace_back(name.text().view(), value);
  const Allowance allowance(work_for(variables));
  return naming_line([&](int& line) { return evaluate(*body_, std::move(scope), line); });
}

Value value_from_json(const nlohmann::ordered_json& json, Origin origin) {
  int depth = 0;
  return convert(json, origin, depth);
}

}  // namespace baton::jinja
