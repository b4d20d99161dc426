#include "runtime/pipeline/pipeline.hpp"

#include "tests/pipeline/local_cluster.hpp"
#include "tests/support/mentions.hpp"
#include "tests/support/seeded_file.hpp"

namespace baton::testing {
namespace {

constexpr Seconds patience{20};
const Workload workload{.context = 128, .streams = 3, .micro_batch = 32, .logit_rows = 32};

// Answers token 1 to everything, except that the block that starts at `broken_layer` throws.
struct FragileBlock : BlockRunner {
  FragileBlock(const BlockSpec& spec, int broken_layer)
      : broken(spec.layers.begin == broken_layer) {}

  std::span<const float> forward(const Batch& /*batch*/,
                                 std::span<const float> /*hidden*/) override {
    if (broken) throw Error("the fan fell off");
    return values;
  }

  bool broken;
  std::vector<float> values{0, 1};
};

WorkerOptions fragile_at(int layer) {
  return {
      .make_block = [=](const auto& spec) { return std::make_unique<FragileBlock>(spec, layer); }};
}

}  // namespace

TEST_CASE("1, 2, 3 and 5 ranks give the same logits and the same sampled reply") {
  const SeededFile file({.tied = true, .type = TensorType::parse("Q4_K")});
  LocalCluster local(5);
  const Request request{seeded_tokens(70), 12, {.temperature = 1, .seed = 5}, {}, true};
  std::vector<std::pair<std::vector<float>, std::vector<Token>>> answers;
  for (const int world_size : {1, 2, 3, 5}) {
    Fleet fleet(local.network, local.cluster);
    fleet.open_model(file.source);
    Pipeline pipeline(fleet, local.even_plan(world_size), workload);
    pipeline.scheduler().submit(request);
    auto& [logits, reply] = answers.emplace_back();
    while (const auto event = pipeline.next()) {
      if (const auto* row = std::get_if<LogitsRow>(&*event)) {
        logits.append_range(row->values);
      } else {
        reply.push_back(*std::get<Generated>(*event).token);
      }
    }
    CHECK(logits.size() == 70 * SeededModel().vocabulary);
    CHECK(reply.size() == 12);
    CHECK(answers.back() == answers.front());
  }
}

TEST_CASE("a node with another model under the same name stops the start by name") {
  const SeededFile ours({.layers = 1});
  const SeededFile theirs({.layers = 1, .seed = 2});
  LocalCluster local(2);
  const auto open = [&] { Fleet(local.network, local.cluster).open_model(ours.source); };
  local.cluster.nodes[1].ckpt_dir = theirs.dir.path();
  check_refuses<Error>(open,
                       {local.name(1), ours.source.fingerprint(), theirs.source.fingerprint()});
}

TEST_CASE("one worker under two addresses is noticed") {
  LocalCluster local(1);
  local.cluster.nodes.push_back({{"localhost", local.cluster.nodes[0].address.port}});
  check_refuses([&] { Fleet(local.network, local.cluster); }, {"localhost", "the same worker"});
}

TEST_CASE("a failure is blamed on the stage where it began, not on its neighbours") {
  for (int node = 0; node < 3; ++node) {
    LocalCluster local(3, fragile_at(2 * node));
    Fleet fleet(local.network, local.cluster);
    Pipeline pipeline(fleet, local.even_plan(3), workload);
    check_refuses<Error>([&] { pipeline.generate({{1}}); }, {local.name(node) + ": the fan"});
  }
}

TEST_CASE("a second coordinator is told that the worker is busy, and the first goes on") {
  LocalCluster local(1, fragile_at(-1), {.timeout = Seconds(1)});
  Fleet first(local.network, local.cluster);
  Pipeline running(first, local.even_plan(1), workload);
  Fleet second(local.network, local.cluster);
  check_refuses<LinkError>([&] { Pipeline(second, local.even_plan(1), workload); }, {"busy"});
  CHECK(running.generate({{1}, 3}) == std::vector<Token>{1, 1, 1});
}

TEST_CASE("a step from another plan is dropped, and a malformed one ends only its own session") {
  LocalCluster local(1, fragile_at(-1));
  const Address& address = local.cluster.nodes[0].address;
  Connection coordinator = local.network.dial(address).get();
  for (const Message& order : {Message(Claim{1}), {Load{1, {{0, 6}}}}, {Activate{2, 1}}}) {
    coordinator.send(encode(order, 2));
    CHECK(!holds<Failure>(coordinator.receive(patience)));
  }

  Connection stranger = local.network.dial(address).get();
  stranger.send({.kind = frame_kind::first_user});
  check_mentions(std::get<Failure>(decode(stranger.receive(patience))).message, {"short"});

  for (const std::uint32_t epoch : {1, 2}) {
    coordinator.send(encode(Step{epoch, {{{0, 0, 1, 1}}, {1}}, {{}}}, epoch));
  }
  Frame answer = coordinator.receive(patience);
  while (holds<Heartbeat>(answer)) answer = coordinator.receive(patience);
  CHECK(std::get<StepResult>(decode(answer)).id == 2);
}

}  // namespace baton::testing
