#include "runtime/import/model_source.hpp"

#include <algorithm>
#include <cctype>
#include <optional>

#include "base/text.hpp"
#include "base/user_dirs.hpp"
#include "runtime/import/cache_lock.hpp"
#include "runtime/import/digest.hpp"
#include "runtime/import/gguf_sets.hpp"
#include "runtime/import/hub_repository.hpp"
#include "runtime/import/safetensors.hpp"
#include "runtime/import/tokenizer_import.hpp"

namespace baton {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view hub_prefix = "hf:";

// Raise the version when the layout changes, or when import would write a different model.
fs::path models_dir(const SourceOptions& options) {
  return (options.cache.empty() ? cache_dir() : options.cache) / "models" / "v1";
}

// Each part is safe as a folder's name and in a URL.
struct HubName {
  std::string owner;
  std::string name;
  std::string tag;  // of a published GGUF

  static std::optional<HubName> parse(std::string_view text) {
    const auto is_word = [](std::string_view word) {
      return !word.empty() && word.size() <= 200 && word[0] != '.' &&
             std::ranges::all_of(word, [](unsigned char c) {
               return std::isalnum(c) != 0 || c == '-' || c == '_' || c == '.';
             });
    };
    const auto halves = split(text, ':');
    const auto id = split(halves[0], '/');
    if (halves.size() > 2 || id.size() != 2 || !is_word(id[0]) || !is_word(id[1])) return {};
    if (halves.size() == 2 && !is_word(halves[1])) return {};
    return HubName{std::string(id[0]), std::string(id[1]),
                   std::string(halves.size() == 2 ? halves[1] : "")};
  }

  std::string id() const { return owner + '/' + name; }

  fs::path entry(const SourceOptions& options) const {
    return models_dir(options) / "hub" / owner / name /
           (tag.empty() ? "checkpoint" : "gguf-" + lower_case(tag));
  }
};

// Empty for a path.
std::optional<HubName> hub_name(std::string_view model) {
  if (!model.starts_with(hub_prefix)) return std::nullopt;
  if (auto name = HubName::parse(trim(model.substr(hub_prefix.size())))) return name;
  throw InputError("'{}' should look like hf:owner/name or hf:owner/name:Q4_K_M", model);
}

fs::path existing_path(std::string_view model, const fs::path& relative_to) {
  if (model.empty()) throw InputError("the model's name is empty");
  fs::path path = relative_to / expand_home(model);
  std::error_code error;
  if (exists(path, error)) return path;
  if (error) throw InputError("cannot open {}: {}", path.string(), error.message());
  constexpr std::string_view site = "https://huggingface.co/";
  if (model.starts_with(site)) model.remove_prefix(site.size());
  const bool is_file_name = path.extension() == ".gguf" || path.extension() == ".tsv";
  if (!is_file_name && HubName::parse(model)) {
    throw InputError("{} does not exist; for the Hugging Face repository, write 'hf:{}'",
                     path.string(), model);
  }
  throw InputError("the model {} does not exist", path.string());
}

std::vector<std::string> names_in(const fs::path& folder) {
  std::vector<std::string> names;
  for (const auto& entry : fs::directory_iterator(folder)) {
    if (entry.is_regular_file()) names.push_back(entry.path().filename());
  }
  std::ranges::sort(names);
  return names;
}

// The folder `parent/name`, after removing the other folders in `parent`.
fs::path only_subfolder(const fs::path& parent, const std::string& name) {
  create_directories(parent / name);
  for (const auto& entry : fs::directory_iterator(parent)) {
    if (entry.is_directory() && entry.path().filename() != name) remove_all(entry.path());
  }
  return parent / name;
}

// Runs make() unless `result` exists, or comes to exist while another process holds the lock.
template <typename Make>
void make_once(const fs::path& entry, const fs::path& result, const SourceOptions& options,
               const Make& make) {
  if (exists(result)) return;
  const Descriptor lock = lock_folder(entry, options.progress);
  if (!exists(result)) make();
}

std::vector<GgufSet> published_sets(const HubRepository& repository) {
  std::vector<std::string> paths;
  for (const auto& [path, file] : repository.files()) paths.push_back(path);
  return gguf_sets(std::move(paths));
}

void download_checkpoint(const HubRepository& repository, const fs::path& folder) {
  const auto has = [&](std::string_view name) { return repository.files().contains(name); };
  if (!has(whole_weights_name) && !has(weights_index_name)) {
    const auto sets = published_sets(repository);
    if (sets.empty()) throw InputError("hf:{} has no safetensors checkpoint", repository.id());
    throw InputError("hf:{0} holds GGUFs; name one by its ending, as in hf:{0}:Q4_K_M. It has: {1}",
                     repository.id(), list_names(sets));
  }
  create_directories(folder);
  for (const std::string_view name : checkpoint_settings_names) {
    if (has(name) || name == "config.json") repository.download(name, folder);
  }
  for (const std::string_view name : other_tokenizer_names) {
    if (has(name) && !has("tokenizer.json")) repository.download(name, folder);
  }
  check_checkpoint_settings(folder);
  if (has(whole_weights_name)) return repository.download(whole_weights_name, folder);
  repository.download(weights_index_name, folder);
  for (const auto& name : shard_names(folder / weights_index_name))
    repository.download(name, folder);
}

// The caller holds the entry's lock. A failure keeps what has arrived, for the next attempt.
void import_from_hub(const HubName& hub, const fs::path& output,
                     const ImportOptions& import_options, const SourceOptions& options) {
  const HubRepository repository(hub.id(), options);
  const fs::path downloads = hub.entry(options) / "download";
  const fs::path folder = only_subfolder(downloads, repository.revision()) / hub.name;
  download_checkpoint(repository, folder);
  import_checkpoint(folder, output, import_options, options.progress);
  remove_all(downloads);
}

fs::path resolve_hub_checkpoint(const HubName& hub, const SourceOptions& options) {
  fs::path model = hub.entry(options) / (hub.name + ".gguf");
  make_once(hub.entry(options), model, options, [&] { import_from_hub(hub, model, {}, options); });
  return model;
}

fs::path gguf_in(const fs::path& folder) {
  const auto sets = gguf_sets(names_in(folder));
  if (sets.empty()) {
    throw InputError("{} holds neither a GGUF nor a safetensors checkpoint", folder.string());
  }
  if (sets.size() > 1) {
    throw InputError("{} holds several models, so name one file: {}", folder.string(),
                     list_names(sets));
  }
  return folder / sets.front().paths.front();
}

fs::path resolve_published_gguf(const HubName& hub, const SourceOptions& options) {
  const fs::path entry = hub.entry(options);
  make_once(entry, entry / "files", options, [&] {
    const HubRepository repository(hub.id(), options);
    const GgufSet set = choose_gguf_set(published_sets(repository), hub.tag, "hf:" + hub.id());
    const fs::path folder = only_subfolder(entry / "download", repository.revision());
    for (const std::string& path : set.paths) repository.download(path, folder);
    rename(folder, entry / "files");
    remove(entry / "download");
  });
  return gguf_in(entry / "files");
}

// Changes when a file that import reads is added, removed or rewritten.
std::string fingerprint(const fs::path& folder) {
  Digest digest;
  for (const std::string& name : names_in(folder)) {
    if (name.ends_with(".safetensors") || name == weights_index_name ||
        std::ranges::contains(checkpoint_settings_names, name)) {
      digest.add(fmt::format("{}/{}/{}/", name, file_size(folder / name),
                             last_write_time(folder / name).time_since_epoch().count()));
    }
  }
  return digest.finish().substr(0, 16);
}

fs::path resolve_folder(const fs::path& given, const SourceOptions& options) {
  if (!exists(given / whole_weights_name) && !exists(given / weights_index_name)) {
    return gguf_in(given);
  }
  const fs::path folder = canonical(given);
  const fs::path entry =
      models_dir(options) / "local" / Digest().add(folder.string()).finish().substr(0, 16);
  const std::string version = fingerprint(folder);
  fs::path model = entry / version / (folder.filename().string() + ".gguf");
  make_once(entry, model, options, [&] {
    only_subfolder(entry, version);
    import_checkpoint(folder, model, {}, options.progress);
  });
  return model;
}

[[noreturn]] void fail(const fs::filesystem_error& error) {
  throw Error("cannot use {}: {}", error.path1().string(), error.code().message());
}

}  // namespace

fs::path resolve_model(std::string_view model, const fs::path& relative_to,
                       const SourceOptions& options) try {
  if (const auto hub = hub_name(trim(model))) {
    return hub->tag.empty() ? resolve_hub_checkpoint(*hub, options)
                            : resolve_published_gguf(*hub, options);
  }
  const fs::path path = existing_path(trim(model), relative_to);
  if (path.extension() == ".safetensors") {
    throw InputError("{} is only part of a checkpoint; name its folder", path.string());
  }
  return is_directory(path) ? resolve_folder(path, options) : path;
} catch (const fs::filesystem_error& error) {
  fail(error);
}

void import_model(std::string_view source, const fs::path& output,
                  const ImportOptions& import_options, const SourceOptions& options) try {
  import_options.validate();
  const auto hub = hub_name(trim(source));
  if (!hub) {
    const fs::path folder = existing_path(trim(source), {});
    if (!is_directory(folder)) throw InputError("{} is not a checkpoint's folder", folder.string());
    return import_checkpoint(folder, output, import_options, options.progress);
  }
  if (!hub->tag.empty()) {
    throw InputError("{} is a GGUF already; use it as a cluster file's model", source);
  }
  const AtomicFile writable(output);  // fails now rather than after the download
  const Descriptor lock = lock_folder(hub->entry(options), options.progress);
  import_from_hub(*hub, output, import_options, options);
} catch (const fs::filesystem_error& error) {
  fail(error);
}

}  // namespace baton
