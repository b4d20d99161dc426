#pragma once

#include <array>
#include <filesystem>
#include <optional>
#include <string_view>

#include "base/progress.hpp"
#include "planner/tensor_index.hpp"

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

// What import reads besides the weights. Only the first must be there.
inline constexpr std::array<std::string_view, 6> checkpoint_settings_names{
    "config.json",           "generation_config.json",  "tokenizer.json",
    "tokenizer_config.json", "special_tokens_map.json", "chat_template.jinja"};

// Throws what import_checkpoint would throw for those files, so that no one waits for the weights
// of a model that will be refused.
void check_checkpoint_settings(const std::filesystem::path& folder);

}  // namespace baton
