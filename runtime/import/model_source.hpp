#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "base/progress.hpp"
#include "base/units.hpp"
#include "runtime/import/download_error.hpp"
#include "runtime/import/import_checkpoint.hpp"

namespace baton {

struct SourceOptions {
  std::filesystem::path cache;  // empty means cache_dir()
  std::string endpoint;         // empty means $HF_ENDPOINT, or else https://huggingface.co
  std::string token;            // empty means $HF_TOKEN
  Progress progress;
  Seconds stall_timeout{30};  // without a connection or a byte, after which a request is retried
  Seconds retry_delay{1};     // doubles with each failure in a row
};

// The local GGUF or manifest that a cluster file's `model` stands for: a file, a folder,
// "hf:owner/name" or "hf:owner/name:Q4_K_M". Downloads and imports happen once, into the cache, and
// several processes may ask at once. A relative path starts at the folder `relative_to`. Throws
// InputError, or DownloadError.
std::filesystem::path resolve_model(std::string_view model,
                                    const std::filesystem::path& relative_to,
                                    const SourceOptions& options = {});

// Imports a checkpoint folder or "hf:owner/name" to `output`.
void import_model(std::string_view source, const std::filesystem::path& output,
                  const ImportOptions& import_options = {}, const SourceOptions& options = {});

}  // namespace baton
