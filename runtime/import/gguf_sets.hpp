#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace baton {

// The files of one model: a GGUF, or its shards.
struct GgufSet {
  std::string stem;                // the path without "-00001-of-00003.gguf" or ".gguf"
  std::size_t expected = 1;        // how many files the names promise
  std::vector<std::string> paths;  // sorted

  std::string_view name() const { return std::string_view(stem).substr(stem.rfind('/') + 1); }
};

// The language models among `paths`. Where one is there both whole and in shards, the whole file.
std::vector<GgufSet> gguf_sets(std::vector<std::string> paths);

// "a, b, c", for messages.
std::string list_names(const std::vector<GgufSet>& sets);

// The complete set whose name ends in `tag`, in either case. Throws InputError saying what
// `source` has instead.
GgufSet choose_gguf_set(const std::vector<GgufSet>& sets, std::string_view tag,
                        std::string_view source);

}  // namespace baton
