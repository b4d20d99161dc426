#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.hpp"

namespace baton {

// One table of a TOML file whose keys are known in advance. Every error is an InputError that
// names the file, line, key and value. A getter's result is empty if the key is absent.
class TomlSection {
 public:
  // The keys that each table may have, by its path: "" for the top, "node.assume" and so on.
  struct Keys {
    std::string_view table;
    std::vector<std::string_view> keys;
  };

  // Refuses a key that the schema lacks, suggesting the nearest one. The schema must outlive it.
  static TomlSection read(const std::filesystem::path& path, const std::vector<Keys>& schema);

  bool has(std::string_view key) const;
  std::optional<std::string> text(std::string_view key) const;
  std::string label(std::string_view key) const;  // a text or a whole number
  std::optional<std::int64_t> integer(std::string_view key, std::int64_t lowest,
                                      std::int64_t highest) const;
  std::optional<double> number(std::string_view key, double lowest, double highest) const;
  std::vector<std::string> texts(std::string_view key) const;

  // The place of the value among `names`, in any case.
  std::optional<std::size_t> choice(std::string_view key,
                                    const std::vector<std::string_view>& names) const;

  // Applies `parse` to a text, and adds the place to any InputError from it.
  template <typename Parse>
  auto parsed(std::string_view key, Parse parse) const
      -> std::optional<decltype(parse(std::string()))> {
    const std::optional<std::string> value = text(key);
    if (!value) return std::nullopt;
    try {
      return parse(*value);
    } catch (const InputError& error) {
      refuse(key, error.what());
    }
  }

  std::optional<TomlSection> table(std::string_view key) const;
  std::vector<TomlSection> tables(std::string_view key) const;

  // Blames the key, or this table if it lacks the key.
  [[noreturn]] void refuse(std::string_view key, std::string_view why) const;

  int line() const;

 private:
  struct Place;
  explicit TomlSection(Place place);

  std::shared_ptr<const Place> place_;
};

}  // namespace baton
