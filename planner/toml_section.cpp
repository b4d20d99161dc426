#include "planner/toml_section.hpp"

#include <fmt/ranges.h>
#include <toml++/toml.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <sstream>

#include "base/file.hpp"
#include "base/text.hpp"

namespace baton {
namespace {

constexpr Bytes max_file_bytes = 4 * megabyte;

// toml++ bounds the nesting of values, but recurses once for each part of a dotted key.
constexpr std::ptrdiff_t max_dots_in_line = 4096;

struct Document {
  std::string file;
  toml::table root;
  const std::vector<TomlSection::Keys>& schema;
};

std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t i = 1; i < row.size(); ++i) {
      const std::size_t replaced = diagonal + (letter != b[i - 1] ? 1 : 0);
      diagonal = row[i];
      row[i] = std::min({replaced, row[i] + 1, row[i - 1] + 1});
    }
  }
  return row.back();
}

// The name that `written` most likely meant: one that is a few slips away, or that starts alike.
std::optional<std::string_view> nearest(std::string_view written,
                                        const std::vector<std::string_view>& names) {
  const std::string wanted = lower_case(written.substr(0, 64));
  const auto distance = [&](std::string_view name) { return edit_distance(wanted, name); };
  const std::string_view best = std::ranges::min(names, {}, distance);
  if (distance(best) <= std::max<std::size_t>(wanted.size() > 3 ? 2 : 1, wanted.size() / 3)) {
    return best;
  }
  for (const std::string_view name : names) {
    if (wanted.size() >= 3 && (name.starts_with(wanted) || wanted.starts_with(name))) return name;
  }
  return std::nullopt;
}

std::string table_name(std::string_view path) {
  return path.empty() ? "the top of the file" : fmt::format("the '{}' table", path);
}

std::string hint_for(std::string_view key, const TomlSection::Keys& own,
                     const std::vector<TomlSection::Keys>& schema) {
  for (const TomlSection::Keys& other : schema) {
    if (std::ranges::contains(other.keys, key)) {
      return fmt::format("it belongs {} {}", other.table.empty() ? "at" : "in",
                         table_name(other.table));
    }
  }
  if (const auto near = nearest(key, own.keys)) return fmt::format("did you mean '{}'?", *near);
  return fmt::format("the keys here are {}", fmt::join(own.keys, ", "));
}

std::string shown(const toml::node& value) {
  if (const auto* text = value.as_string()) return fmt::format("{:.80?}", text->get());
  if (const auto* number = value.as_floating_point()) return fmt::format("{}", number->get());
  if (value.is_table()) return "{...}";
  if (value.is_array()) return "[...]";
  std::ostringstream out;
  out << toml::node_view(value);
  return out.str();
}

toml::table parse_file(const std::filesystem::path& path) {
  const std::string content = read_file(path, max_file_bytes);
  const std::vector<std::string_view> lines = split(content, '\n');
  for (std::size_t i = 0; i < lines.size(); ++i) {
    if (std::ranges::count(lines[i], '.') > max_dots_in_line) {
      throw InputError("{}, line {}: a line may have at most {} dots", path.string(), i + 1,
                       max_dots_in_line);
    }
  }
  if (content.contains('\0')) {
    throw InputError("{} is not a TOML file in UTF-8 text", path.string());
  }
  try {
    return toml::parse(content);
  } catch (const toml::parse_error& error) {
    const std::size_t line = std::clamp<std::size_t>(error.source().begin.line, 1, lines.size());
    throw InputError("{}, line {}: {}, in {:.80?}", path.string(), line, error.description(),
                     trim(lines[line - 1]));
  }
}

}  // namespace

struct TomlSection::Place {
  std::shared_ptr<const Document> document;
  const toml::table* table;
  std::string path;

  Place below(std::string_view key, const toml::table& child) const {
    return {document, &child, path.empty() ? std::string(key) : fmt::format("{}.{}", path, key)};
  }
};

TomlSection::TomlSection(Place place) : place_(std::make_shared<Place>(std::move(place))) {
  const Document& document = *place_->document;
  const auto own = std::ranges::find(document.schema, place_->path, &Keys::table);
  BATON_ASSERT(own != document.schema.end());
  for (const auto& [key, value] : *place_->table) {
    if (std::ranges::contains(own->keys, key.str())) continue;
    throw InputError("{}, line {}: unknown key '{:.80}'{}; {}", document.file,
                     key.source().begin.line, key.str(),
                     own->table.empty() ? "" : " in " + table_name(own->table),
                     hint_for(key.str(), *own, document.schema));
  }
}

TomlSection TomlSection::read(const std::filesystem::path& path, const std::vector<Keys>& schema) {
  const auto document =
      std::make_shared<Document>(Document{path.string(), parse_file(path), schema});
  return TomlSection(Place{document, &document->root, ""});
}

int TomlSection::line() const { return static_cast<int>(place_->table->source().begin.line); }

void TomlSection::refuse(std::string_view key, std::string_view why) const {
  const std::string& file = place_->document->file;
  if (const toml::node* value = place_->table->get(key)) {
    throw InputError("{}, line {}: {} = {}: {}", file, value->source().begin.line, key,
                     shown(*value), why);
  }
  if (place_->path.empty()) throw InputError("{}: {}", file, why);
  throw InputError("{}, line {}: {}", file, line(), why);
}

bool TomlSection::has(std::string_view key) const { return place_->table->contains(key); }

std::optional<std::string> TomlSection::text(std::string_view key) const {
  if (!has(key)) return std::nullopt;
  auto value = (*place_->table)[key].value_exact<std::string>();
  if (!value) refuse(key, "expected text in quotes");
  return value;
}

std::string TomlSection::label(std::string_view key) const {
  const auto number = (*place_->table)[key].value_exact<std::int64_t>();
  return number ? std::to_string(*number) : text(key).value_or("");
}

std::optional<std::int64_t> TomlSection::integer(std::string_view key, std::int64_t lowest,
                                                 std::int64_t highest) const {
  if (!has(key)) return std::nullopt;
  const toml::node& node = *place_->table->get(key);
  const auto value = node.is_number() ? node.value<std::int64_t>() : std::nullopt;
  if (!value || *value < lowest || *value > highest) {
    refuse(key, fmt::format("expected a whole number from {} to {}{}", lowest, highest,
                            node.is_string() ? ", without quotes" : ""));
  }
  return value;
}

std::optional<double> TomlSection::number(std::string_view key, double lowest,
                                          double highest) const {
  if (!has(key)) return std::nullopt;
  const toml::node& node = *place_->table->get(key);
  const auto value = node.is_number() ? node.value<double>() : std::nullopt;
  if (!value || std::isnan(*value) || *value < lowest || *value > highest) {
    refuse(key, fmt::format("expected a number from {} to {}{}", lowest, highest,
                            node.is_string() ? ", without quotes or a unit" : ""));
  }
  return value;
}

std::vector<std::string> TomlSection::texts(std::string_view key) const {
  std::vector<std::string> values;
  if (!has(key)) return values;
  const toml::array* list = place_->table->get_as<toml::array>(key);
  if (list == nullptr || !(list->empty() || list->is_homogeneous(toml::node_type::string))) {
    refuse(key, R"(expected a list of texts, such as ["a", "b"])");
  }
  for (const toml::node& item : *list) values.push_back(item.as_string()->get());
  return values;
}

std::optional<std::size_t> TomlSection::choice(std::string_view key,
                                               const std::vector<std::string_view>& names) const {
  const std::optional<std::string> value = text(key);
  if (!value) return std::nullopt;
  const auto found = std::ranges::find(names, lower_case(trim(*value)));
  if (found == names.end()) refuse(key, fmt::format("expected one of {}", fmt::join(names, ", ")));
  return found - names.begin();
}

std::optional<TomlSection> TomlSection::table(std::string_view key) const {
  if (!has(key)) return std::nullopt;
  const toml::table* child = place_->table->get_as<toml::table>(key);
  if (child == nullptr) {
    refuse(key,
           fmt::format("expected a table, under [{}]", place_->below(key, *place_->table).path));
  }
  return TomlSection(place_->below(key, *child));
}

std::vector<TomlSection> TomlSection::tables(std::string_view key) const {
  std::vector<TomlSection> sections;
  if (!has(key)) return sections;
  const toml::array* list = place_->table->get_as<toml::array>(key);
  if (list == nullptr || !(list->empty() || list->is_array_of_tables())) {
    refuse(key, fmt::format("expected tables, each under [[{}]] in double brackets",
                            place_->below(key, *place_->table).path));
  }
  for (const toml::node& item : *list) {
    sections.push_back(TomlSection(place_->below(key, *item.as_table())));
  }
  return sections;
}

}  // namespace baton
