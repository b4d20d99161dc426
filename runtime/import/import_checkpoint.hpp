#pragma once

#include <filesystem>
#include <optional>

#include "planner/tensor_index.hpp"
#include "runtime/import/progress.hpp"

namespace baton {

struct ImportOptions {
  // Of the matrices. By default F32 stays F32, and F16 and BF16 become F16.
  std::optional<TensorType> type;

  // Throws InputError if weights cannot be written in `type`.
  void validate() const;
};

// Converts a Hugging Face safetensors checkpoint to a GGUF, a few megabytes at a time. Throws
// InputError naming any tensor or setting that it cannot carry over, and then leaves no output.
void import_checkpoint(const std::filesystem::path& folder, const std::filesystem::path& output,
                       const ImportOptions& options = {}, const Progress& progress = {});

}  // namespace baton
