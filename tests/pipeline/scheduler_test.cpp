#include "runtime/pipeline/scheduler.hpp"

#include <algorithm>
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
    StepResult result{.id = step.id, .stage_seconds = {1 + 0.1F * step.batch.tokens.size()}};
    if (step.skipped) return result;
    for (const PrefixCopy& copy : step.copies) {
      REQUIRE(copy.count <= std::ssize(caches[copy.from]));
      caches[copy.to].assign(caches[copy.from].begin(), caches[copy.from].begin() + copy.count);
      floors[copy.to] = floors[copy.from];
    }
    auto token = step.batch.tokens.begin();
    for (const Run& run : step.batch.runs) {
      std::vector<Token>& cache = caches[run.slot];
      int& floor = floors[run.slot];
      if (run.position == 0) floor = 0;
      REQUIRE(run.position >= floor);
      floor = std::max(floor, run.position + run.count - reach);
      cache.resize(run.position, -1);
      for (int left = run.count; left > 0; --left) {
        cache.push_back(*token++);
        if (left <= run.outputs) result.choices.push_back({next_after(cache)});
      }
    }
    return result;
  }

  int reach = max_context;
  std::map<int, std::vector<Token>> caches;
  std::map<int, int> floors;  // below which a run may not start, except at 0
};

// Knows the model, and is wrong on purpose `wrong_percent` of the time.
struct FallibleDrafter : Drafter {
  explicit FallibleDrafter(unsigned percent) : wrong_percent(percent) {}

  std::optional<Guess> guess(int /*slot*/, std::span<const Token> tokens) override {
    return Guess{next_after(tokens) + (random() % 100 < wrong_percent ? 1 : 0), Guess::grades - 1};
  }

  unsigned wrong_percent;
  std::mt19937 random;
};

// A scheduler, and the steps that are on their way through the stages.
struct Simulation {
  // Sends all there is to send, and completes the oldest step. `skips` says whether word of the
  // useless steps reaches the stages in time.
  std::vector<Generated> advance(bool skips = true) {
    for (const std::uint64_t id : scheduler.take_useless_steps()) {
      std::ranges::find(flying, id, &Step::id)->skipped = skips;
    }
    while (auto step = scheduler.next_step()) {
      check_batch(step->batch, scheduler.workload());
      flying.push_back(std::move(*step));
    }
    REQUIRE_FALSE(flying.empty());
    most_in_flight = std::max(most_in_flight, flying.size());
    const Step step = std::move(flying.front());
    flying.pop_front();
    tokens_run += step.skipped ? 0 : step.batch.tokens.size();
    ++steps;
    return scheduler.complete(stages.run(step));
  }

  void drain() {
    while (!scheduler.idle()) advance();
  }

  void limit_rollback(int reach) { scheduler.limit_rollback(stages.reach = reach); }

  // Adds the reply to the prompt, and says how many of the prompt's tokens had to be run.
  int take_turn(std::vector<Token>& tokens, int reply_tokens) {
    const auto unused = [&] {
      return scheduler.counts().prompt_tokens - scheduler.counts().reused_tokens;
    };
    const std::uint64_t before = unused();
    scheduler.submit({tokens, reply_tokens});
    while (!scheduler.idle()) {
      for (const Generated& generated : advance()) {
        REQUIRE(generated.token == next_after(tokens));
        tokens.push_back(next_after(tokens));
      }
    }
    return static_cast<int>(unused() - before);
  }

  Scheduler scheduler;
  FakeStages stages;
  std::deque<Step> flying;
  std::size_t most_in_flight = 0;
  std::size_t tokens_run = 0;
  int steps = 0;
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

TEST_CASE("however requests interleave, share prefixes, guess and leave, each gets its own reply") {
  for (unsigned seed = 0; seed < 1500; ++seed) {
    CAPTURE(seed);
    std::mt19937 random(seed);
    const auto up_to = [&](int most) { return 1 + static_cast<int>(random() % most); };
    const Workload workload{
        .context = 30, .streams = up_to(5), .micro_batch = up_to(9), .logit_rows = up_to(5)};
    Simulation simulation{{workload, up_to(4), up_to(workload.streams)}};
    Scheduler& scheduler = simulation.scheduler;
    if (seed % 5 == 0) scheduler.separate_phases();
    if (seed % 2 == 0) scheduler.reuse_prefixes();
    if (seed % 7 < 3) simulation.limit_rollback(1 + up_to(8));
    if (seed % 3 != 0) scheduler.speculate({std::make_unique<FallibleDrafter>(up_to(40)), 1});
    std::map<RequestId, std::vector<Token>> unsaid;  // of each open request's reply
    std::vector<Token> conversation;

    for (int left = 10; left > 0 || !scheduler.idle();) {
      if (left > 0 && (scheduler.idle() || up_to(6) == 1)) {
        conversation.resize(up_to(29), --left);
        Request request{.prompt = conversation,
                        .max_tokens = up_to(20) - 1,
                        .ends_reply = [](Token token) { return token < 2; },
                        .wants_prompt_logits = up_to(6) == 1};
        const auto& reply = unsaid[scheduler.submit(request)] =
            reply_alone(request, workload.context);
        conversation.append_range(reply);
      }
      for (const Generated& generated : simulation.advance(up_to(2) == 1)) {
        std::vector<Token>& expected = unsaid.at(generated.request);
        REQUIRE(generated.token == (expected.empty() ? std::nullopt : std::optional(expected[0])));
        if (generated.token) expected.erase(expected.begin());
        REQUIRE(expected.empty() == (generated.finish != Finish::no));
        if (expected.empty()) unsaid.erase(generated.request);
      }
      if (!unsaid.empty() && up_to(25) == 1) {
        const auto leaving = std::next(unsaid.begin(), up_to(static_cast<int>(unsaid.size())) - 1);
        scheduler.cancel(leaving->first);
        unsaid.erase(leaving);
      }
    }
    CHECK(unsaid.empty());
  }
}

TEST_CASE("a shared prefix is run once, and the conversation it came from is kept") {
  Simulation simulation{{{.streams = 2}, 2}};
  simulation.scheduler.reuse_prefixes();
  const auto tokens_run_for = [&](std::size_t shared, std::size_t own, Token filler) {
    std::vector<Token> prompt(shared, 1);
    prompt.resize(shared + own, filler);
    simulation.tokens_run = 0;
    simulation.scheduler.submit({prompt, 1});
    simulation.drain();
    return simulation.tokens_run;
  };
  CHECK(tokens_run_for(100, 500, 2) == 600);
  CHECK(tokens_run_for(100, 30, 3) == 30);
  CHECK(tokens_run_for(100, 510, 2) == 10);
}

TEST_CASE("a cache that forgets still serves a turn that drops the last reply's reasoning") {
  for (const bool guesses : {false, true}) {
    Simulation simulation{{{.streams = 2, .logit_rows = 12}, 2}};
    simulation.scheduler.reuse_prefixes();
    simulation.limit_rollback(64);
    if (guesses) simulation.scheduler.speculate({std::make_unique<FallibleDrafter>(5), 0});
    std::vector<Token> chat(500, 1);
    CHECK(simulation.take_turn(chat, 300) == 500);
    for (int turn = 1; turn < 5; ++turn) {
      chat.resize(chat.size() - 300 - 2);  // the reply, and the prompt's "<think>\n"
      chat.resize(chat.size() + 100, 50 + turn);
      CHECK(simulation.take_turn(chat, 300) == 100);
    }
  }
}

TEST_CASE("a prompt that is set aside displaces no other conversation") {
  Simulation simulation{{{.streams = 2}, 2}};
  simulation.scheduler.reuse_prefixes();
  simulation.limit_rollback(64);
  std::array chats{std::vector<Token>(100, 1), std::vector<Token>(100, 1)};
  for (int turn = 0; turn < 8; ++turn) {
    std::vector<Token>& chat = chats[turn % 2];
    chat.resize(chat.size() + 200, 50 + turn);
    CHECK(simulation.take_turn(chat, 300) == (turn < 2 ? 300 : 201));
  }
}

TEST_CASE("a cancelled prompt's chunks are skipped") {
  Simulation simulation{{{}, 4}};
  const RequestId id = simulation.scheduler.submit({std::vector<Token>(1000)});
  simulation.advance();
  simulation.scheduler.cancel(id);
  simulation.drain();
  CHECK(simulation.tokens_run == 128);
}

TEST_CASE("a long prompt does not starve a reply") {
  Simulation simulation{{{.streams = 2}, 2}};
  simulation.scheduler.submit({{1}, 1000});
  simulation.advance();
  simulation.scheduler.submit({std::vector<Token>(3000), 1});
  while (simulation.scheduler.counts().running + simulation.scheduler.counts().waiting == 2) {
    simulation.tokens_run = 0;
    while (simulation.advance().empty()) {
    }
    CHECK(simulation.tokens_run <= 2 * 64 + 1);
  }
}

TEST_CASE("a short prompt does not wait for a long one") {
  Simulation simulation{{{.streams = 2}, 2}};
  simulation.scheduler.submit({std::vector<Token>(4000)});
  simulation.advance();
  const RequestId brief = simulation.scheduler.submit({{1, 2}});
  std::vector<Generated> first;
  while (first.empty()) first = simulation.advance();
  CHECK(first[0].request == brief);
  CHECK(simulation.steps <= 6);
}

TEST_CASE("good guesses fill the pipeline, and bad ones stop being sent") {
  for (const unsigned wrong_percent : {0, 100}) {
    Simulation simulation{{{.logit_rows = 8}, 3}};
    simulation.scheduler.speculate({std::make_unique<FallibleDrafter>(wrong_percent), 0});
    simulation.scheduler.submit({{1}, 2000});
    simulation.drain();
    if (wrong_percent == 0) {
      CHECK(simulation.steps < 300);
      CHECK(simulation.most_in_flight == 4);
    } else {
      CHECK(simulation.tokens_run < 2300);
    }
  }
}

TEST_CASE("n-grams guess what followed the longest earlier match") {
  NgramDrafter drafter;
  CHECK_FALSE(drafter.guess(0, std::vector{1, 2, 3, 1}));
  CHECK(drafter.guess(0, std::vector{1, 2, 3, 7, 2, 3, 8, 1, 2, 3}).value().token == 7);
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
