#include "runtime/pipeline/scheduler.hpp"

#include <numeric>
#include <random>

#include "tests/support/mentions.hpp"

namespace baton::testing {
namespace {

// A model whose next token depends on the whole history, in order.
Token next_after(std::span<const Token> history) {
  const auto mix = [](Token hash, Token token) { return (hash * 31 + token) % 1009; };
  return std::accumulate(history.begin(), history.end(), 7, mix) % 50;
}

// Keeps a cache for each slot, as the stages do.
struct FakeStages {
  StepResult run(const Step& step) {
    StepResult result{step.id};
    auto token = step.batch.tokens.begin();
    for (const Run& run : step.batch.runs) {
      std::vector<Token>& cache = caches[run.slot];
      REQUIRE(run.position <= std::ssize(cache));
      cache.resize(run.position);
      for (int left = run.count; left > 0; --left) {
        cache.push_back(*token++);
        if (left <= run.outputs) result.tokens.push_back(next_after(cache));
      }
    }
    logit_rows += step.return_logits ? result.tokens.size() : 0;
    return result;
  }

  std::map<int, std::vector<Token>> caches;
  std::size_t logit_rows = 0;
};

std::vector<Token> reply_alone(const Request& request, int context) {
  std::vector<Token> tokens = request.prompt;
  std::vector<Token> reply;
  while (std::ssize(reply) < request.max_tokens && std::ssize(tokens) <= context &&
         (reply.empty() || !request.ends_reply(reply.back()))) {
    reply.push_back(tokens.emplace_back(next_after(tokens)));
  }
  return reply;
}

}  // namespace

TEST_CASE("however requests interleave, each gets the reply it would get alone") {
  for (unsigned seed = 0; seed < 300; ++seed) {
    CAPTURE(seed);
    std::mt19937 random(seed);
    const auto up_to = [&](int most) { return 1 + static_cast<int>(random() % most); };
    const Workload workload{
        .context = 30, .streams = up_to(5), .micro_batch = up_to(9), .logit_rows = up_to(5)};
    Scheduler scheduler(workload, up_to(4), up_to(workload.streams));
    if (seed % 5 == 0) scheduler.separate_phases();
    FakeStages stages;
    std::deque<Step> flying;
    std::map<RequestId, std::vector<Token>> expected;
    std::map<RequestId, std::vector<Token>> replies;
    std::size_t expected_logit_rows = 0;
    std::size_t finished = 0;

    for (int left = 8; left > 0 || !scheduler.idle();) {
      if (left > 0 && (scheduler.idle() || up_to(3) == 1)) {
        Request request{.prompt = std::vector<Token>(up_to(30), --left),
                        .max_tokens = up_to(12) - 1,
                        .ends_reply = [](Token token) { return token < 3; },
                        .wants_prompt_logits = up_to(4) == 1};
        expected_logit_rows += request.wants_prompt_logits ? request.prompt.size() : 0;
        const RequestId id = scheduler.submit(request);
        expected[id] = reply_alone(request, workload.context);
        replies[id];
      }
      while (auto step = scheduler.next_step()) {
        check_batch(step->batch, workload);
        flying.push_back(std::move(*step));
      }
      REQUIRE_FALSE(flying.empty());
      for (const Generated& generated : scheduler.complete(stages.run(flying.front()))) {
        if (generated.token) replies[generated.request].push_back(*generated.token);
        finished += generated.finish != Finish::no ? 1 : 0;
      }
      flying.pop_front();
    }
    CHECK(replies == expected);
    CHECK(finished == expected.size());
    CHECK(stages.logit_rows == expected_logit_rows);
  }
}

TEST_CASE("a long prompt's chunks follow each other without waiting") {
  Scheduler scheduler({.micro_batch = 4}, 3);
  scheduler.submit({.prompt = std::vector<Token>(100)});
  int in_flight = 0;
  while (scheduler.next_step()) ++in_flight;
  CHECK(in_flight == 4);
  check_refuses<Error>([&] { scheduler.complete({.id = 1}); }, {"not the one that was due"});
}

TEST_CASE("an empty or over-long prompt is refused with its numbers") {
  Scheduler scheduler({.context = 8}, 1);
  check_refuses([&] { scheduler.submit({}); }, {"empty"});
  check_refuses([&] { scheduler.submit({std::vector<Token>(9)}); }, {"9 tokens", "holds 8"});
}

}  // namespace baton::testing
