#include "planner/workload.hpp"

namespace baton {

void check_workload(const Workload& workload) {
  const auto check = [](const char* name, std::int64_t value, int lowest, std::int64_t highest) {
    if (value >= lowest && value <= highest) return;
    throw InputError("{} is {}, but must be from {} to {}", name, value, lowest, highest);
  };
  check("context", workload.context, 1, max_context);
  check("streams", workload.streams, 1, max_streams);
  check("context x streams", std::int64_t{workload.context} * workload.streams, 1,
        max_cached_tokens);
  check("the typical prompt's length", workload.prompt_tokens, 1, max_context);
  check("the typical reply's length", workload.reply_tokens, 0, max_context);
  check("the micro-batch", workload.micro_batch, 1, max_context);
  check("the number of logit rows", workload.logit_rows, 1, max_context);
  const std::string type = workload.cache_type.name();
  if (type != "F32" && type != "F16" && type != "BF16" && type != "Q8_0") {
    throw InputError("the cache's type is {}, but must be F32, F16, BF16 or Q8_0", type);
  }
}

}  // namespace baton
