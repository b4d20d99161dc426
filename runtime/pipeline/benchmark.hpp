#pragma once

#include "runtime/pipeline/pipeline.hpp"

namespace baton {

// Both count all streams together.
struct Rates {
  double prefill_tokens_per_second = 0;
  double decode_tokens_per_second = 0;  // 0 if no tokens were to be generated
};

// After one token to warm up, times a random prompt on every stream, and then the replies. The
// pipeline must be idle, and its context must hold a prompt and a reply.
Rates measure_rates(Pipeline& pipeline, const Workload& workload, std::int64_t vocabulary);

}  // namespace baton
