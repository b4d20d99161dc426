#include "runtime/import/hub_repository.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "base/file.hpp"
#include "base/text.hpp"
#include "runtime/import/digest.hpp"
#include "runtime/import/json.hpp"

namespace baton {
namespace {

namespace fs = std::filesystem;

constexpr Bytes max_listing = 32 * megabyte;
constexpr int max_pages = 200;  // of 1,000 files each

std::string setting(std::string_view given, const char* variable) {
  const char* value = std::getenv(variable);
  return std::string(trim(given.empty() && value != nullptr ? value : given));
}

std::string endpoint_of(const SourceOptions& options) {
  std::string endpoint = setting(options.endpoint, "HF_ENDPOINT");
  if (endpoint.empty()) return "https://huggingface.co";
  if (!endpoint.starts_with("https://") && !endpoint.starts_with("http://")) {
    throw InputError("HF_ENDPOINT must start with https:// or http://, and is '{}'", endpoint);
  }
  while (endpoint.ends_with('/')) endpoint.pop_back();
  return endpoint;
}

bool is_hex(std::string_view text) {
  return !text.empty() && text.size() <= 64 &&
         text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

bool stays_inside(std::string_view path) {
  const auto is_odd = [](std::string_view part) {
    return part.empty() || part == "." || part == ".." ||
           std::ranges::any_of(part, [](unsigned char c) { return c < ' '; });
  };
  return std::ranges::none_of(split(path, '/'), is_odd);
}

// Adds what a file already holds to `digest`, and returns its size.
Bytes digest_file(const fs::path& path, Digest& digest, const std::function<void(Bytes)>& report) {
  const InputFile file(path);
  std::string buffer;
  for (Bytes done = 0; done < file.size(); done += buffer.size()) {
    report(done);
    buffer.resize(std::min(4 * megabyte, file.size() - done));
    file.read(done, std::as_writable_bytes(std::span(buffer)));
    digest.add(buffer);
  }
  return file.size();
}

}  // namespace

HubRepository::HubRepository(std::string id, const SourceOptions& options)
    : id_(std::move(id)),
      endpoint_(endpoint_of(options)),
      progress_(options.progress),
      http_({setting(options.token, "HF_TOKEN"), options.stall_timeout, options.retry_delay}) {
  try {
    const std::string url = fmt::format("{}/api/models/{}", endpoint_, id_);
    const Json commit = Json::parse(http_.get(url, max_listing).body, url)["sha"];
    revision_ = commit.as<std::string>();
    if (!is_hex(revision_)) commit.refuse("is not a commit");
    list_files();
  } catch (const InputError& error) {
    throw DownloadError("the hub's answer makes no sense: {}", error.what());
  }
}

void HubRepository::list_files() {
  std::string url =
      fmt::format("{}/api/models/{}/tree/{}?recursive=true", endpoint_, id_, revision_);
  for (int pages = 0; !url.empty(); ++pages) {
    if (pages == max_pages) throw DownloadError("{} has over {} pages of files", id_, max_pages);
    const HttpClient::Page page = http_.get(url, max_listing);
    for (const Json& entry : Json::parse(page.body, url).items()) {
      const auto path = entry["path"].as<std::string>();
      if (entry["type"].as<std::string>() != "file" || !stays_inside(path)) continue;
      const bool large = static_cast<bool>(entry["lfs"]);
      const auto hash = (large ? entry["lfs"] : entry)["oid"].as_or<std::string>("");
      files_[path] = {static_cast<Bytes>(entry["size"].as<std::int64_t>()), large,
                      is_hex(hash) ? hash : ""};
    }
    // Only the link's query is used: a mirror's links name the real hub, and the token stays here.
    const std::size_t query = page.next_url.find('?');
    url = query == std::string::npos ? ""
                                     : url.substr(0, url.find('?')) + page.next_url.substr(query);
  }
}

bool HubRepository::complete(std::string_view path, const fs::path& partial) const {
  const HubFile& file = files_.find(path)->second;
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> out(std::fopen(partial.c_str(), "abe"),
                                                            std::fclose);
  const auto check_write = [&](bool written) {
    if (!written) throw Error("cannot write {}: {}", partial.string(), system_error_text());
  };
  check_write(out != nullptr);
  const std::string step = fmt::format("downloading {}", split(path, '/').back());
  const auto report = [&](Bytes done) {
    if (progress_) progress_(step, done, file.size);
  };

  Digest digest(file.large ? EVP_sha256() : EVP_sha1());
  if (!file.large) digest.add(fmt::format("blob {}{}", file.size, '\0'));
  Bytes done = digest_file(partial, digest, report);
  if (done > file.size) return false;
  if (const Bytes room = fs::space(partial).available; room < file.size - done) {
    throw Error("{} needs {} more in {}, which has {} free", path, format_bytes(file.size - done),
                partial.parent_path().string(), format_bytes(room));
  }

  std::string url = fmt::format("{}/{}/resolve/{}", endpoint_, id_, revision_);
  for (const std::string_view part : split(path, '/')) url += '/' + HttpClient::escape(part);
  http_.download(url, done, file.size, [&](std::string_view bytes) {
    report(done);
    check_write(std::fwrite(bytes.data(), 1, bytes.size(), out.get()) == bytes.size());
    digest.add(bytes);
    done += bytes.size();
  });
  check_write(std::fflush(out.get()) == 0 && ::fsync(::fileno(out.get())) == 0);
  report(done);
  return file.hash.empty() || digest.finish() == file.hash;
}

void HubRepository::download(std::string_view path, const fs::path& folder) const {
  if (!files_.contains(path)) throw InputError("hf:{} has no file {}", id_, path);
  const fs::path target = folder / split(path, '/').back();
  if (exists(target)) return;
  const fs::path partial = target.string() + ".part";
  // What an earlier run left may be the damaged part, so a resumed download gets a second try.
  for (int tries = exists(partial) ? 2 : 1; tries > 0; --tries) {
    if (complete(path, partial)) return rename(partial, target);
    remove(partial);
  }
  throw DownloadError("{} of hf:{} arrived damaged: its checksum is not the one the hub lists",
                      path, id_);
}

}  // namespace baton
