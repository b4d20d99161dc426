#pragma once

#include <algorithm>

#include "planner/tensor_index.hpp"

namespace baton {

// What the pipeline will be asked to do. It sizes the caches and the scratch memory.
struct Workload {
  int context = 4096;  // tokens each stream may hold
  int streams = 1;
  int prompt_tokens = 512;  // a typical request's
  int reply_tokens = 256;
  int micro_batch = 256;  // the most tokens in one step
  int logit_rows = 1;     // the most positions of one step that reach the head
  TensorType cache_type = TensorType::parse("F16");
  int decode_batch = 1;  // streams that share a decode step; the planner tries several
  bool prefills = true;  // false for a pool that is given its prompts' caches
  int most_stages = 2;   // bounds the steps in flight

  // A prompt goes through in chunks of this many tokens. Eight or more overlap well across stages,
  // and under 128 tokens a chunk computes slowly. The stages have no say, so that every split of a
  // model sees the same batches.
  int prompt_chunk(int prompt) const {
    return std::min(micro_batch, std::max(128, prompt / 1024 * 128));
  }

  int prompt_steps() const {
    const int chunk = prompt_chunk(prompt_tokens);
    return (prompt_tokens + chunk - 1) / chunk;
  }

  bool operator==(const Workload&) const = default;
};

inline constexpr int max_context = 1 << 24;
inline constexpr int max_streams = 4096;
inline constexpr std::int64_t max_cached_tokens = 1 << 27;  // context x streams

// Throws InputError if a count is not positive (a reply may be empty) or is beyond those limits.
void check_workload(const Workload& workload);

}  // namespace baton
