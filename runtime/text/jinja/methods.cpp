// Python's methods of strings and dicts. Only ASCII letters change case.

#include <algorithm>
#include <cctype>

#include "runtime/text/jinja/library.hpp"
#include "runtime/text/jinja/operators.hpp"
#include "runtime/text/jinja/printing.hpp"

namespace baton::jinja {
namespace {

constexpr std::size_t npos = std::string::npos;

template <Ends ends>
Value strip(const Value& self, const Arguments& arguments) {
  const Value characters = arguments.get(0, "chars");
  const std::string_view all = self.text().view();
  const std::string_view kept =
      characters.is<None>() ? stripped(all, ends) : stripped(all, ends, characters.text().view());
  const std::size_t begin = kept.data() - all.data();
  return self.text().slice(begin, begin + kept.size());
}

template <Ends end>
Value has_affix(const Value& self, const Arguments& arguments) {
  const Value& given = arguments.at(0, "affix");
  const Value affixes = given.is<List>() ? given : Value::list({given});
  return std::ranges::any_of(affixes.items(), [&](const Value& affix) {
    const std::string_view text = self.text().view();
    const std::string_view wanted = affix.text().view();
    spend(step_work + wanted.size());
    return end == Ends::left ? text.starts_with(wanted) : text.ends_with(wanted);
  });
}

// A negative count of cuts is no limit.
Items split_on_space(const Text& text, std::int64_t cuts) {
  Items fields;
  for (std::string_view rest = text.view(); !(rest = stripped(rest, Ends::left)).empty();) {
    const std::size_t begin = text.size() - rest.size();
    if (std::ssize(fields) == cuts) rest = {};
    while (!rest.empty() && !is_space(first_character(rest))) {
      rest.remove_prefix(first_character(rest).size());
    }
    fields.emplace_back(text.slice(begin, text.size() - rest.size()));
  }
  return fields;
}

Items split_on(const Text& text, std::string_view separator, std::int64_t cuts) {
  if (separator.empty()) throw InputError("the separator is empty");
  Items fields;
  std::size_t begin = 0;
  for (std::size_t at = 0; std::ssize(fields) != cuts && (at = text.find(separator, begin)) != npos;
       begin = at + separator.size()) {
    fields.emplace_back(text.slice(begin, at));
  }
  fields.emplace_back(text.slice(begin, text.size()));
  return fields;
}

Value split(const Value& self, const Arguments& arguments) {
  const Value separator = arguments.get(0, "sep");
  const std::int64_t cuts = arguments.get(1, "maxsplit", -1).integer();
  return Value::list(separator.is<None>() ? split_on_space(self.text(), cuts)
                                          : split_on(self.text(), separator.text().view(), cuts));
}

Value split_from_right(const Value& self, const Arguments& arguments) {
  const auto reversed = [](const Value& value) {
    return value.is<None>() ? value : slice_of(value, {}, {}, -1);
  };
  const Value backwards = split(
      reversed(self), {{reversed(arguments.get(0, "sep")), arguments.get(1, "maxsplit", -1)}});
  Items fields;
  for (const Value& field : backwards.items()) fields.push_back(reversed(field));
  return reversed(Value::list(std::move(fields)));
}

Value split_lines(const Value& self, const Arguments&) {
  Items lines = split_on(self.text(), "\n", -1);
  if (!lines.back().truthy()) lines.pop_back();
  for (Value& line : lines) {
    if (line.text().view().ends_with('\r')) line = line.text().slice(0, line.text().size() - 1);
  }
  return Value::list(std::move(lines));
}

Value join(const Value& self, const Arguments& arguments) {
  const Value list = arguments.at(0, "iterable").iterated();
  Text text;
  for (const Value& item : list.items()) {
    spend(step_work);
    if (&item != list.items().data()) text.append(self.text());
    text.append(item.text());
  }
  return text;
}

Value replace(const Value& self, const Arguments& arguments) {
  const Value count = arguments.get(2, "count");
  Items kept = split_on(self.text(), arguments.at(0, "old").text().view(),
                        count.is<None>() ? -1 : count.integer());
  return join(arguments.at(1, "new"), {{Value::list(std::move(kept))}});
}

enum class Capitals { none, first, words, all };

template <Capitals capitals>
Value recase(const Value& self, const Arguments&) {
  bool raise = capitals != Capitals::none;
  Text text;
  text.append_mapped(self.text(), [&](std::string_view character) {
    std::string changed(character);
    const auto first = static_cast<unsigned char>(changed[0]);
    if (first < 0x80)
      changed[0] = static_cast<char>(raise ? std::toupper(first) : std::tolower(first));
    raise = capitals == Capitals::all ||
            (capitals == Capitals::words && first < 0x80 && std::isalpha(first) == 0);
    return changed;
  });
  return text;
}

Value find(const Value& self, const Arguments& arguments) {
  const std::size_t at = self.text().find(arguments.at(0, "sub").text().view());
  return at == npos ? Value(-1) : Value(Value(self.text().slice(0, at)).length());
}

Value count(const Value& self, const Arguments& arguments) {
  return split_on(self.text(), arguments.at(0, "sub").text().view(), -1).size() - 1;
}

// Only "{}" is supported.
Value format(const Value& self, const Arguments& arguments) {
  const Items around = split_on(self.text(), "{}", -1);
  Text text;
  for (std::size_t i = 0; i < around.size(); ++i) {
    if (around[i].text().view().find_first_of("{}") != npos) {
      throw InputError("format() supports only plain '{{}}' fields");
    }
    if (i > 0) print(arguments.at(i - 1, "{}"), text);
    text.append(around[i].text());
  }
  return text;
}

Value get(const Value& self, const Arguments& arguments) {
  const Value* found = self.get_if<Dict>()->find(arguments.at(0, "key"));
  return found != nullptr ? *found : arguments.get(1, "default");
}

Value items(const Value& self, const Arguments&) {
  Items pairs;
  for (const auto& [key, value] : self.entries()) pairs.push_back(Value::list({key, value}, true));
  return Value::list(std::move(pairs));
}

Value values(const Value& self, const Arguments&) {
  Items all;
  for (const auto& entry : self.entries()) all.push_back(entry.second);
  return Value::list(std::move(all));
}

constexpr Builtin string_methods[] = {
    {"capitalize", recase<Capitals::first>},
    {"count", count},
    {"endswith", has_affix<Ends::right>},
    {"find", find},
    {"format", format},
    {"join", join},
    {"lower", recase<Capitals::none>},
    {"lstrip", strip<Ends::left>},
    {"replace", replace},
    {"rsplit", split_from_right},
    {"rstrip", strip<Ends::right>},
    {"split", split},
    {"splitlines", split_lines},
    {"startswith", has_affix<Ends::left>},
    {"strip", strip<Ends::both>},
    {"title", recase<Capitals::words>},
    {"upper", recase<Capitals::all>},
};

constexpr Builtin dict_methods[] = {
    {"get", get},
    {"items", items},
    {"keys", [](const Value& self, const Arguments&) { return self.iterated(); }},
    {"values", values},
};

}  // namespace

const Builtin* find_method(const Value& object, std::string_view name) {
  if (object.is<String>()) return find_builtin(string_methods, name);
  return object.is<Dict>() ? find_builtin(dict_methods, name) : nullptr;
}

Value call_method(const Value& object, std::string_view name, const Arguments& arguments) {
  const Builtin* method = find_method(object, name);
  if (method == nullptr) object.refuse(fmt::format("something with a method '{}'", name));
  return method->call(object, arguments);
}

}  // namespace baton::jinja
