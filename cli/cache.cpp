#include <nlohmann/json.hpp>

#include "base/user_dirs.hpp"
#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "planner/text_table.hpp"
#include "runtime/weights/weight_cache.hpp"

namespace baton::cli {
namespace {

struct CacheOptions {
  std::string cache_dir;
  std::vector<std::string> models;
  double keep_gb = 0;
  bool json = false;

  std::vector<CacheEntry> entries() const {
    return list_cache(cache_dir.empty() ? baton::cache_dir() : std::filesystem::path(cache_dir));
  }
};

std::int64_t idle_seconds(const CacheEntry& entry) {
  return (std::chrono::file_clock::now() - entry.used_at) / std::chrono::seconds(1);
}

void list_command(const CacheOptions& options) {
  using Json = nlohmann::ordered_json;
  Json list = Json::array();
  TextTable table({{"MODEL"}, {"FINGERPRINT"}, {"SIZE", TextTable::Align::right}, {"USED"}});
  for (const CacheEntry& entry : options.entries()) {
    list.push_back({{"model", entry.name},
                    {"fingerprint", entry.fingerprint},
                    {"bytes", entry.bytes},
                    {"idle_seconds", idle_seconds(entry)},
                    {"in_use", entry.is_in_use}});
    const std::int64_t hours = idle_seconds(entry) / 3600;
    const std::string age =
        hours < 48 ? fmt::format("{} h ago", hours) : fmt::format("{} days ago", hours / 24);
    table.add_row(
        {entry.name, entry.fingerprint, format_bytes(entry.bytes), entry.is_in_use ? "now" : age});
  }
  print(options.json ? list.dump(2, ' ', false, Json::error_handler_t::replace) + '\n'
                     : table.text());
}

void prune_command(const CacheOptions& options) {
  const std::vector<CacheEntry> entries = options.entries();
  const auto is_called = [](const CacheEntry& entry, const std::string& name) {
    return entry.name == name || entry.fingerprint == name;
  };
  for (const std::string& name : options.models) {
    if (std::ranges::none_of(entries, [&](const CacheEntry& one) { return is_called(one, name); }))
      throw InputError("the cache has no {}; see `baton cache list`", name);
  }
  Bytes held = 0;
  for (const CacheEntry& entry : entries) held += entry.bytes;
  for (const CacheEntry& entry : entries) {
    const bool goes = options.models.empty()
                          ? static_cast<double>(held) >= options.keep_gb * gigabyte
                          : std::ranges::any_of(options.models, std::bind_front(is_called, entry));
    if (!goes) continue;
    if (remove_entry(entry)) {
      held -= entry.bytes;
      print(fmt::format("removed {} ({})\n", entry.name, format_bytes(entry.bytes)));
    } else {
      say(fmt::format("note: {} stays, as a running worker has it open", entry.name));
    }
  }
}

}  // namespace

void add_cache(CLI::App& app) {
  CLI::App& cache = *app.add_subcommand("cache", "List or prune the weights sent to this machine");
  cache.require_subcommand(1);
  auto [list, listing] = add_command(cache, "list", "Show each model's share", list_command);
  list.add_option("--cache-dir", listing.cache_dir, "As given to the worker");
  list.add_flag("--json", listing.json, "Print JSON");
  auto [prune, pruning] = add_command(cache, "prune", "Remove those not in use", prune_command);
  prune.add_option("--cache-dir", pruning.cache_dir, "As given to the worker");
  CLI::Option* named =
      prune.add_option("models", pruning.models, "Names or fingerprints; by default all");
  prune.add_option("--keep-gb", pruning.keep_gb, "Keep this much of the most recently used")
      ->check(CLI::NonNegativeNumber)
      ->excludes(named);
}

}  // namespace baton::cli
