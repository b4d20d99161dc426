#pragma once

#include "cli/served.hpp"

namespace baton::cli {

struct ChatSettings {
  std::string system;  // the system message, if any
  int max_tokens = 0;  // for each reply
  Sampling sampling;
  ServeSettings serving;
};

// Answers each line of standard input, until it ends.
void chat(const Cluster& cluster, const TensorSource& model, const ChatSettings& settings);

}  // namespace baton::cli
