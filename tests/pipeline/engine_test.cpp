#include "runtime/pipeline/engine.hpp"

#include "runtime/kernels/kernel_set.hpp"
#include "runtime/pipeline/model_drafter.hpp"
#include "tests/pipeline/local_cluster.hpp"
#include "tests/support/mentions.hpp"
#include "tests/support/seeded_file.hpp"

namespace baton::testing {
namespace {

constexpr Seconds patience{20};
const Workload two_streams{.context = 256, .streams = 2, .logit_rows = 8};

// A seeded model on three stages.
struct Running {
  Running() {
    fleet.open_model(file.source);
    pipeline.emplace(fleet, local.even_plan(3), two_streams);
  }

  SeededFile file{{}};
  LocalCluster local{3};
  Fleet fleet{local.network, local.cluster};
  std::optional<Pipeline> pipeline;
};

// Holds the engine at a request's first token until it is opened.
struct Gate {
  Request request() const {
    return {.prompt = {1}, .max_tokens = 250, .ends_reply = [wait = opened](Token) {
              wait.wait();
              return false;
            }};
  }

  std::promise<void> opening;
  std::shared_future<void> opened = opening.get_future();
};

std::vector<Generated> read_all(Engine::Reply& reply) {
  std::vector<Generated> all;
  while (all.empty() || all.back().finish == Finish::no)
    all.push_back(reply.next(after(patience)).value());
  return all;
}

// Each token must be the unsplit model's greedy choice after all before it, with its probability:
// to the bit, unless the kernels are ggml's.
void check_is_own_choice(const TensorSource& model, std::vector<Token> tokens,
                         const std::vector<Generated>& reply) {
  const float tolerance = chosen_kernel_set() != nullptr ? 0 : 0.02F;
  for (const Generated& generated : reply) tokens.push_back(*generated.token);
  const auto count = static_cast<int>(tokens.size()) - 1;
  const auto rows = static_cast<int>(reply.size());
  ModelRunner whole(model, {.layers = {0, 6}, .workload = {.context = 256, .logit_rows = rows}});
  const auto logits =
      whole.forward({{{0, 0, count, rows}}, {tokens.begin(), tokens.end() - 1}}, {});
  for (std::size_t width = logits.size() / rows, i = 0; i < reply.size(); ++i) {
    const Logprobs expected = logprobs_of(logits.subspan(i * width, width), *reply[i].token, 1);
    CHECK(expected.likeliest[0].logprob - expected.chosen <= tolerance);
    CHECK(std::abs(expected.chosen - reply[i].logprobs.chosen) <= tolerance);
  }
}

}  // namespace

TEST_CASE("a prefix copied from a running request gives the reply of a fresh run") {
  Running running;
  running.pipeline->scheduler().reuse_prefixes();
  Engine engine(*running.pipeline, 0);
  const auto first = engine.submit({seeded_tokens(100), 150});
  first->next(after(patience)).value();
  std::vector<Token> prompt = seeded_tokens(40);
  prompt.insert(prompt.end(), {5, 6, 7});
  const auto reply = read_all(*engine.submit({prompt, 20, {.logprobs = 0}}));
  CHECK(reply.front().reused_tokens == 40);
  check_is_own_choice(running.file.source, prompt, reply);
}

TEST_CASE(
    "with a draft model, right or wrong, every token of several requests is the target's own "
    "choice") {
  for (const std::uint32_t seed : {1, 2}) {
    Running running;
    const SeededFile draft({.seed = seed});
    // A link this slow makes any guess worth its cost.
    running.pipeline->scheduler().speculate(
        {std::make_unique<ModelDrafter>(draft.source, running.file.source, two_streams, 1), 1});
    Engine engine(*running.pipeline, 3);
    std::map<int, std::unique_ptr<Engine::Reply>> replies;  // by the prompt's length
    for (const int length : {10, 70, 25})
      replies[length] = engine.submit({seeded_tokens(length), 60, {.logprobs = 0}});
    for (const auto& [length, open] : replies) {
      const auto reply = read_all(*open);
      CHECK(reply.size() == 60);
      check_is_own_choice(running.file.source, seeded_tokens(length), reply);
    }
    const SchedulerCounts counts = engine.status().counts;
    CHECK(counts.drafted_tokens > 0);
    CHECK((counts.accepted_tokens > 60) == (seed == 1));
  }
}

TEST_CASE("a full queue refuses, and a dropped reply makes room") {
  Running running;
  Engine engine(*running.pipeline, 1);
  std::vector<std::unique_ptr<Engine::Reply>> replies(3);
  Gate gate;
  for (auto& reply : replies) reply = engine.submit(gate.request());
  check_refuses<QueueFull>([&] { engine.submit({{1}}); }, {"2 streams", "1 requests"});
  replies.clear();
  gate.opening.set_value();
  CHECK(read_all(*engine.submit({{1}, 3})).size() == 3);
}

TEST_CASE("when a worker goes, open and later requests fail with its name") {
  Running running;
  Engine engine(*running.pipeline, 8);
  std::vector<std::unique_ptr<Engine::Reply>> replies(10);
  Gate gate;
  for (auto& reply : replies) reply = engine.submit(gate.request());
  running.local.workers.pop_back();
  gate.opening.set_value();
  check_refuses<Error>([&] { read_all(*replies.back()); }, {running.local.name(2)});
  check_refuses<Error>([&] { engine.submit({{1}}); }, {running.local.name(2)});
}

TEST_CASE("a worker reports its stage while it runs one") {
  Running running;
  running.pipeline->generate({{1}, 5});
  Connection asker = running.local.network.dial(running.local.cluster.nodes[0].address).get();
  asker.send(encode(AskStatus{}));
  const auto status = std::get<StageStatus>(decode(asker.receive(patience)));
  CHECK((status.rank == 2 && status.layers == LayerRange{0, 2} && status.steps >= 4));
  CHECK((status.measured_step_seconds > 0 && status.load > 0 && status.resident_bytes > 0));
}

TEST_CASE("penalties count the reply, the repeat penalty the prompt too, and logprobs neither") {
  const std::vector<float> logits{3, 2.5F, 1, 0};
  const std::vector<Token> tokens{0, 1, 1};
  CHECK(sample_after(tokens, 1, logits, {.presence_penalty = 2}) == 0);
  CHECK(sample_after(tokens, 0, logits, {.presence_penalty = 1}) == 0);
  CHECK(sample_after(tokens, 0, logits, {.frequency_penalty = -0.6F}) == 1);
  CHECK(sample_after(tokens, 3, logits, {.repeat_penalty = 4}) == 2);
  CHECK(sample_after(tokens, 3, logits, {.repeat_penalty = 4, .repeat_window = 2}) == 0);
  const Logprobs even = logprobs_of(std::vector<float>{7, 7}, 1, 5);
  CHECK(even.chosen == doctest::Approx(std::log(0.5)));
  CHECK(even.likeliest.size() == 2);
}

}  // namespace baton::testing
