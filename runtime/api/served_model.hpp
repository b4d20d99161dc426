#pragma once

#include <optional>
#include <string>

#include "planner/workload.hpp"
#include "runtime/text/chat.hpp"

namespace baton {

// What the API knows of a model. It keeps no reference to the metadata.
struct ServedModel {
  // Throws InputError for a broken tokenizer. A missing or broken template only rules out chat.
  ServedModel(std::string model_name, const Metadata& metadata);

  // Throws InputError if there is none.
  const Tokenizer& require_tokenizer() const;

  std::string name;
  std::int64_t vocabulary = 0;  // this and the workload are the deployment's, once there is one
  Workload workload;
  std::optional<Tokenizer> tokenizer;
  std::optional<ChatFormat> chat;
  std::string why_no_chat;
  bool takes_reasoning_effort;  // its template reads that variable
};

}  // namespace baton
