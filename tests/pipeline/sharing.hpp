#pragma once

// What the tests of groups and pools have in common.

#include "runtime/model/model_runner.hpp"
#include "tests/pipeline/local_cluster.hpp"
#include "tests/support/seeded_file.hpp"
#include "tests/support/undisturbed.hpp"

namespace baton::testing {

// Six heads of keys, so that groups of two and three divide them. Nothing is rounded to a narrow
// type, where a sum's last bit could change the text.
struct Divisible {
  static Workload workload() {
    return {.context = 400, .streams = 3, .logit_rows = 8, .cache_type = TensorType::parse("F32")};
  }

  static const SeededFile& file() {
    static const SeededFile once(
        {.width = 384, .heads = 12, .kv_heads = 6, .type = TensorType::parse("F32")});
    return once;
  }

  static Request request(int prompt_tokens, unsigned seed = 1) {
    return {seeded_tokens(prompt_tokens, seed), 40, {.temperature = 1, .seed = seed}};
  }

  static std::vector<Token> reply(const Request& request) {
    return undisturbed_reply(ModelRunner(file().source, {{0, 6}, StageRole::single, workload()}),
                             request);
  }
};

}  // namespace baton::testing
