#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <string_view>

#include "planner/metadata.hpp"

namespace baton {

// Tokenizers in the formats that came before tokenizer.json.
inline constexpr std::array<std::string_view, 3> other_tokenizer_names{"tokenizer.model",
                                                                       "vocab.json", "tekken.json"};

// The tokenizer.* keys for a checkpoint whose embedding has `rows` rows. Throws InputError.
Metadata import_tokenizer(const std::filesystem::path& folder, std::int64_t rows);

}  // namespace baton
