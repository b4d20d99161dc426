#pragma once

#include "runtime/pipeline/request.hpp"

namespace baton::testing {

// The reply of one block that holds the whole model, with no pipeline around it.
inline std::vector<Token> undisturbed_reply(auto&& whole_model, const Request& request) {
  std::vector<Token> tokens = request.prompt;
  const auto length = static_cast<int>(tokens.size());
  auto logits = whole_model.forward({{{0, 0, length, 1}}, tokens}, {});
  for (int position = length;; ++position) {
    tokens.push_back(sample_after(tokens, length, logits, request.sampling));
    if (position + 1 == length + request.max_tokens) return {tokens.begin() + length, tokens.end()};
    logits = whole_model.forward({{{0, position, 1, 1}}, {tokens.back()}}, {});
  }
}

}  // namespace baton::testing
