#include "runtime/import/gguf_sets.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <optional>

#include "base/error.hpp"
#include "base/text.hpp"

namespace baton {
namespace {

constexpr std::string_view extension = ".gguf";
constexpr std::size_t shard_suffix_size = std::string_view("-00001-of-00003").size();

std::optional<std::size_t> shard_count(std::string_view stem) {
  if (stem.size() <= shard_suffix_size) return std::nullopt;
  const auto parts = split(stem.substr(stem.size() - shard_suffix_size), '-');
  if (parts.size() != 4 || !parts[0].empty() || !parse_number<int>(parts[1]) || parts[2] != "of") {
    return std::nullopt;
  }
  return parse_number<std::size_t>(parts[3]);
}

}  // namespace

std::vector<GgufSet> gguf_sets(std::vector<std::string> paths) {
  std::ranges::sort(paths);
  std::map<std::pair<std::string, std::size_t>, GgufSet> by_stem_and_count;
  for (const std::string& path : paths) {
    if (!lower_case(path).ends_with(extension)) continue;
    GgufSet set{path.substr(0, path.size() - extension.size())};
    // Vision projectors, importance matrices and macOS's "._" files are not models.
    const std::string name = lower_case(set.name());
    if (name.contains("mmproj") || name.starts_with("imatrix") || name.starts_with('.')) {
      continue;
    }
    if (const auto count = shard_count(set.stem)) {
      set.expected = *count;
      set.stem.resize(set.stem.size() - shard_suffix_size);
    }
    by_stem_and_count.try_emplace({set.stem, set.expected}, set)
        .first->second.paths.push_back(path);
  }
  std::vector<GgufSet> sets;
  for (auto& [key, set] : by_stem_and_count) {
    if (sets.empty() || sets.back().stem != set.stem) sets.push_back(std::move(set));
  }
  return sets;
}

std::string list_names(const std::vector<GgufSet>& sets) {
  std::vector<std::string_view> names(sets.size());
  std::ranges::transform(sets, names.begin(), &GgufSet::name);
  return fmt::format("{}", fmt::join(names, ", "));
}

GgufSet choose_gguf_set(const std::vector<GgufSet>& sets, std::string_view tag,
                        std::string_view source) {
  if (sets.empty()) throw InputError("{0} has no GGUF; leave out ':{1}' to import it", source, tag);
  std::string ending = lower_case(tag);
  if (ending.ends_with(extension)) ending.resize(ending.size() - extension.size());
  std::vector<GgufSet> matches;
  for (const GgufSet& set : sets) {
    const std::string name = lower_case(set.name());
    if (name == ending) {
      matches = {set};
      break;
    }
    if (name.ends_with(ending) &&
        std::string_view("-._").contains(name[name.size() - ending.size() - 1])) {
      matches.push_back(set);
    }
  }
  if (matches.empty()) throw InputError("{} has no {}; it has: {}", source, tag, list_names(sets));
  if (matches.size() > 1) {
    throw InputError("{} has several files for {}; put one of these after the colon: {}", source,
                     tag, list_names(matches));
  }
  const GgufSet& set = matches.front();
  if (set.paths.size() != set.expected) {
    throw InputError("{} has {} of the {} shards of {}", source, set.paths.size(), set.expected,
                     set.name());
  }
  return set;
}

}  // namespace baton
