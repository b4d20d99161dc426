#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <string_view>

#include "runtime/import/http_client.hpp"
#include "runtime/import/model_source.hpp"

namespace baton {

struct HubFile {
  Bytes size = 0;
  bool large = false;  // kept outside git
  std::string hash;    // SHA-256 if large, else git's id for the blob; empty if the hub hides it
};

// A Hugging Face repository, pinned to the revision that was current when it was opened. Throws
// DownloadError.
class HubRepository {
 public:
  // `id` is a checked "owner/name".
  HubRepository(std::string id, const SourceOptions& options);

  const std::string& id() const { return id_; }
  const std::string& revision() const { return revision_; }
  const std::map<std::string, HubFile, std::less<>>& files() const { return files_; }

  // Puts a file in `folder`, under the last part of its path, once it is whole and checked.
  // Continues from what an earlier call left there.
  void download(std::string_view path, const std::filesystem::path& folder) const;

 private:
  void list_files();

  // Completes `partial`, and says whether it has the listed hash.
  bool complete(std::string_view path, const std::filesystem::path& partial) const;

  std::string id_;
  std::string endpoint_;
  Progress progress_;
  HttpClient http_;
  std::string revision_;
  std::map<std::string, HubFile, std::less<>> files_;
};

}  // namespace baton
