#include "runtime/pipeline/benchmark.hpp"

#include <random>

namespace baton {

Rates measure_rates(Pipeline& pipeline, const Workload& workload, std::int64_t vocabulary) {
  pipeline.generate({.prompt = {0}, .max_tokens = 1});
  pipeline.scheduler().separate_phases();
  std::mt19937 random;
  for (int stream = 0; stream < workload.streams; ++stream) {
    std::vector<Token> prompt(workload.prompt_tokens);
    for (Token& token : prompt) token = static_cast<Token>(random() % vocabulary);
    // A reply's first token comes out of the prefill.
    pipeline.scheduler().submit({std::move(prompt), workload.reply_tokens + 1});
  }

  const Instant start = Clock::now();
  for (int stream = 0; stream < workload.streams; ++stream) pipeline.next();
  const Instant prefilled = Clock::now();
  int decoded = 0;
  while (pipeline.next()) ++decoded;
  return {workload.streams / Seconds(prefilled - start).count() * workload.prompt_tokens,
          decoded > 0 ? decoded / Seconds(Clock::now() - prefilled).count() : 0};
}

}  // namespace baton
