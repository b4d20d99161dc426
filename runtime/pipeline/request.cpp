#include "runtime/pipeline/request.hpp"

namespace baton {

void Request::validate(const Workload& workload) const {
  if (prompt.empty()) throw InputError("the prompt is empty");
  if (std::ssize(prompt) > workload.context) {
    throw InputError(
        "the prompt has {} tokens, and the context holds {}; shorten it, or raise "
        "`context` under [placement.objective]",
        prompt.size(), workload.context);
  }
  if (max_tokens < 0) throw InputError("cannot generate {} tokens", max_tokens);
  sampling.validate();
}

}  // namespace baton
