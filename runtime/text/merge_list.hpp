#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "planner/metadata.hpp"
#include "runtime/text/string_table.hpp"

namespace baton {

// A BPE vocabulary's merges.
class MergeList {
 public:
  // Throws InputError.
  explicit MergeList(const Metadata& metadata)
      : pairs_(metadata.get<std::vector<std::string>>("tokenizer.ggml.merges")) {}

  // A PairMerger's rank_of, which borrows the list and `scratch`.
  auto ranker(std::string& scratch) const {
    return [this, &scratch](std::string_view left, std::string_view right) {
      return pairs_.find(scratch.assign(left).append(1, ' ').append(right));
    };
  }

 private:
  StringTable pairs_;  // "left right", by rank
};

}  // namespace baton
