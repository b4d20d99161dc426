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
};

}  // namespace baton
