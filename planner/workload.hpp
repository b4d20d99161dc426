#pragma once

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
  int most_stages = 2;   // bounds the steps in flight

  int prompt_steps() const { return (prompt_tokens + micro_batch - 1) / micro_batch; }
};

inline constexpr int max_context = 1 << 24;
inline constexpr int max_streams = 4096;
inline constexpr std::int64_t max_cached_tokens = 1 << 27;  // context x streams

// Throws InputError if a count is not positive (a reply may be empty) or is beyond those limits.
void check_workload(const Workload& workload);

}  // namespace baton
