#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "planner/workload.hpp"
#include "runtime/text/sampling.hpp"

namespace baton {

using RequestId = std::uint64_t;

struct Request {
  std::vector<Token> prompt;
  int max_tokens = 128;
  Sampling sampling;
  std::function<bool(Token)> ends_reply;  // true of the model's end-of-text tokens; may be empty
  bool wants_prompt_logits = false;       // a LogitsRow for each position of the prompt

  // Throws InputError if the request is empty, out of range or longer than the context.
  void validate(const Workload& workload) const;
};

enum class Finish { no, end_of_text, max_tokens, context_full };

struct Generated {
  RequestId request = 0;
  std::optional<Token> token;  // absent only when max_tokens is 0
  Finish finish = Finish::no;
  Logprobs logprobs;      // if the request's sampling asks
  int reused_tokens = 0;  // of the prompt, that were found in the cache
  bool is_first = false;  // of its reply
};

}  // namespace baton
