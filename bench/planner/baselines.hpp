#pragma once

// How other planners cut a model. All keep the file's order. An empty split is a refusal.

#include "bench/planner/cases.hpp"
#include "planner/objective.hpp"

namespace baton::bench {

Split even_split(const Case& of);

// Every node, with layers in proportion to its memory.
Split proportional_split(const Case& of);

// exo's: the same over the fewest and largest nodes whose memory adds up to the checkpoint.
Split exo_split(const Case& of);

// rlx-distributed's `auto`, which levels times worked out from the mean layer and GFLOP/s.
Split rlx_split(const Case& of, Objective objective);

}  // namespace baton::bench
