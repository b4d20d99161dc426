// Recovery with real threads, sockets and ggml. tests/simulation covers the logic more widely.

#include "runtime/model/model_runner.hpp"
#include "runtime/pipeline/deployment.hpp"
#include "runtime/pipeline/engine.hpp"
#include "tests/pipeline/local_cluster.hpp"
#include "tests/support/hash_model.hpp"
#include "tests/support/mentions.hpp"
#include "tests/support/seeded_file.hpp"
#include "tests/support/undisturbed.hpp"

namespace baton::testing {
namespace {

constexpr Seconds patience{60};
const Workload workload{.context = 256, .streams = 3};
const Request request{seeded_tokens(20), 60, {.temperature = 1, .seed = 5}};

const WorkerOptions hashing{
    .make_block = [](const BlockSpec& spec) { return std::make_unique<HashBlock>(spec, false); }};

std::vector<Token> hashed_reply() { return undisturbed_reply(HashBlock({{0, 6}}, false), request); }

// Three stages, and the fourth node as the standby of one.
Plan with_standby(const LocalCluster& local, int backed) {
  Plan plan = local.even_plan(3);
  Stage copy = plan.stages[backed];
  copy.node = 3;
  copy.address = local.cluster.nodes[3].address;
  plan.standbys.push_back({copy, plan.stages[backed].address});
  return plan;
}

// Calls `disturb` a third of the way through the reply.
std::vector<Token> reply_of(Pipeline& pipeline, const std::function<void()>& disturb) {
  return disturbed_reply(pipeline, request, 20, disturb);
}

Answer petition(LocalCluster& local, int via, Petition::For what, int node) {
  Connection worker = local.network.dial(local.cluster.nodes[via].address).get();
  worker.send(encode(Petition{what, local.name(node)}));
  for (;;) {
    const auto answer = std::get<Answer>(decode(worker.receive(patience)));
    if (answer.outcome != Answer::Outcome::working) return answer;
  }
}

}  // namespace

TEST_CASE("a standby takes over any stage in the middle of a reply, which keeps its text") {
  const SeededFile file({});
  const auto expected =
      undisturbed_reply(ModelRunner(file.source, {{0, 6}, StageRole::single, workload}), request);
  for (int lost = 0; lost < 3; ++lost) {
    LocalCluster local(4);
    Fleet fleet(local.network, local.cluster);
    fleet.open_model(file.source);
    Pipeline pipeline(fleet, with_standby(local, lost), workload);
    const auto lose = [&] { local.workers.erase(std::next(local.workers.begin(), lost)); };
    CHECK(reply_of(pipeline, lose) == expected);
    CHECK(pipeline.recovery().plan().stages[lost].node == 3);
    CHECK(pipeline.scheduler().counts().recomputed_tokens < 20);
  }
}

TEST_CASE("a step that is stuck counts as a failure, though its worker still answers") {
  std::promise<void> unstick;
  struct StickyBlock : HashBlock {
    using HashBlock::HashBlock;
    std::span<const float> forward(const Batch& batch, std::span<const float> hidden) override {
      if (batch.runs[0].position == 40 && sticks->exchange(false)) until.wait();
      return HashBlock::forward(batch, hidden);
    }
    std::atomic<bool>* sticks = nullptr;
    std::shared_future<void> until;
  };
  std::atomic<bool> sticks = true;
  const std::shared_future<void> until = unstick.get_future();
  LocalCluster local(4, {.make_block = [&](const BlockSpec& spec) {
                       auto block = std::make_unique<StickyBlock>(spec, false);
                       block->sticks = &sticks;
                       block->until = until;
                       return block;
                     }});
  local.cluster.failure_timeout = Seconds(1);
  Plan plan = with_standby(local, 0);
  plan.stages[0].seconds = 0.001;
  Fleet fleet(local.network, local.cluster);
  Pipeline pipeline(fleet, plan, workload);
  CHECK(reply_of(pipeline, [] {}) == hashed_reply());
  check_mentions(pipeline.recovery().roster().troubles(), {local.name(0), "stuck"});
  unstick.set_value();
}

TEST_CASE("a worker that drains is let go only once its standby has every token") {
  LocalCluster local(4, hashing);
  Fleet fleet(local.network, local.cluster);
  Pipeline pipeline(fleet, with_standby(local, 1), workload);
  std::atomic<bool> drained = false;
  const auto drain = [&] { std::next(local.workers.begin())->drain([&] { drained = true; }); };
  CHECK(reply_of(pipeline, drain) == hashed_reply());
  for (const Instant deadline = after(patience); !drained; pipeline.poll())
    REQUIRE(Clock::now() < deadline);
  CHECK(pipeline.recovery().plan().stages[1].node == 3);
  CHECK(pipeline.scheduler().counts().recomputed_tokens == 0);
  local.workers.clear();
}

TEST_CASE("nodes retire one by one under load with no token computed twice, but not the last") {
  const SeededFile file({});
  LocalCluster local(3, hashing);
  local.cluster.policy = Policy::ram_balanced;
  Deployment deployment(local.network, local.cluster, file.source, workload, {},
                        {.duration = Seconds(0.05)});
  Engine engine(deployment.pipeline(), 0);
  const std::vector<Token> expected = hashed_reply();
  std::atomic<int> wrong = 0;
  const auto keep_asking = [&](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      const auto reply = engine.submit(request);
      for (const Token token : expected)
        wrong += reply->next(after(patience)).value().token != token;
    }
  };
  const std::array askers{std::jthread(keep_asking), std::jthread(keep_asking)};
  CHECK(petition(local, 2, Petition::For::retire, 1).outcome == Answer::Outcome::granted);
  CHECK(petition(local, 2, Petition::For::retire, 0).outcome == Answer::Outcome::granted);
  check_mentions(petition(local, 2, Petition::For::retire, 2).text, {"without " + local.name(2)});
  CHECK(petition(local, 0, Petition::For::status, 0).outcome == Answer::Outcome::no_coordinator);
  CHECK(wrong == 0);
  CHECK(engine.status().counts.recomputed_tokens == 0);
}

TEST_CASE("a worker keeps its block for the next coordinator") {
  std::atomic<int> made = 0;
  LocalCluster local(2, {.make_block = [&](const BlockSpec& spec) {
                       ++made;
                       return hashing.make_block(spec);
                     }});
  for (int run = 0; run < 3; ++run) {
    Fleet fleet(local.network, local.cluster);
    CHECK(Pipeline(fleet, local.even_plan(2), workload).generate(request) == hashed_reply());
  }
  CHECK(made == 2);
}

TEST_CASE("a load that gets no further is stuck, and a slow one is not") {
  for (const Bytes bytes_a_beat : {0, 1}) {
    Watchdog watchdog;
    bool stuck = false;
    for (int beat = 0; beat < 1000 && !stuck; ++beat) {
      const Heartbeat heartbeat{.loaded_bytes = beat * bytes_a_beat, .bytes_to_load = gigabyte};
      stuck = watchdog.judge(heartbeat, Instant(std::chrono::seconds(beat)), {}, {}, nullptr)
                  .has_value();
    }
    CHECK(stuck == (bytes_a_beat == 0));
  }
}

}  // namespace baton::testing
