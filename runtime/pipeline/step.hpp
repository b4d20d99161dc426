#pragma once

// The messages of the hot path, which are binary.

#include <vector>

#include "planner/cluster.hpp"
#include "runtime/pipeline/block_runner.hpp"
#include "runtime/text/sampling.hpp"
#include "transport/payload.hpp"

namespace baton {

// How one run's tokens are chosen.
struct Draw {
  Sampling sampling;
  std::int32_t prompt_length = 0;
};

// One micro-batch on its way from the coordinator through every stage.
struct Step {
  std::uint64_t id = 0;
  Batch batch;
  std::vector<Draw> draws;         // one for each run
  std::vector<PrefixCopy> copies;  // done first, in order
  bool return_logits = false;
  bool skipped = false;                        // it is no longer wanted, and is passed on unrun
  std::vector<float> stage_seconds;            // spent by each stage so far
  HopPrecision precision = HopPrecision::f32;  // in which `hidden` travels
  std::vector<float> hidden;
};

inline constexpr Token no_choice = -1;

// The last stage's answer to a step.
struct StepResult {
  struct Choice {
    Token token = 0;
    Logprobs logprobs;
  };

  std::uint64_t id = 0;
  std::vector<Choice> choices;  // one for each output; none if the step was skipped
  std::vector<float> stage_seconds;
};

// Sent ahead of the result, one for each output, only if the step asks.
struct LogitsRow {
  std::vector<float> values;
};

// Times a link, so it is as cheap to read as a step.
struct Ping {
  bool wants_reply = true;
  std::vector<std::uint8_t> padding;
};

// Writing throws Error for a hidden state beyond its precision's range.
void write(PayloadWriter& out, const Step& step);
void write(PayloadWriter& out, const StepResult& result);
void write(PayloadWriter& out, const LogitsRow& row);
void write(PayloadWriter& out, const Ping& ping);
void read(PayloadReader& in, Step& step);
void read(PayloadReader& in, StepResult& result);
void read(PayloadReader& in, LogitsRow& row);
void read(PayloadReader& in, Ping& ping);

}  // namespace baton
