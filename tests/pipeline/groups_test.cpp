#include <doctest/doctest.h>

#include "runtime/pipeline/deployment.hpp"
#include "tests/pipeline/sharing.hpp"

namespace baton::testing {
namespace {

const Request request = Divisible::request(30);

Deployment deploy(LocalCluster& local) {
  return {local.network,
          local.cluster,
          Divisible::file().source,
          Divisible::workload(),
          {},
          {.duration = Seconds(0.01)}};
}

}  // namespace

TEST_CASE("a slice reads the bytes of its rows, columns or matrices, and knows where they lie") {
  std::mt19937 random(3);
  for (int trial = 0; trial < 300; ++trial) {
    const Cut cut{Part::heads, static_cast<int>(random() % 3), 4, {4 * (1 + trial % 3), 8}};
    TensorInfo whole{"t", {5, 3, 2}, TensorType::parse("I8")};
    whole.dims[cut.axis] = cut.sections[0] + cut.sections[1];
    const Share share{{1 + trial % 5, 2}, trial % 2};
    const TensorSlice slice(whole, cut, share);

    std::vector<Bytes> kept;
    const std::array strides{std::int64_t{1}, whole.dim(0), whole.dim(0) * whole.dim(1)};
    for (std::int64_t at = 0; at < whole.elements(); ++at) {
      const std::int64_t along = at / strides.at(cut.axis) % whole.dim(cut.axis);
      const bool is_first = along < cut.sections[0];
      const std::int64_t unit =
          is_first ? along * 4 / cut.sections[0] : (along - cut.sections[0]) / 2;
      if (share.of(4).contains(unit)) kept.push_back(at);
    }
    REQUIRE(slice.part().bytes() == kept.size());
    const Bytes offset = random() % kept.size();
    const ByteRange found = slice.locate(offset);
    CHECK((found.offset == kept[offset] &&
           kept.at(offset + found.size - 1) == found.offset + found.size - 1));

    const Bytes begin = random() % whole.bytes();
    const Bytes size = 1 + random() % std::min<Bytes>(20, whole.bytes() - begin);
    CHECK(slice.reaches(begin, size) ==
          std::ranges::any_of(kept, [&](Bytes at) { return at >= begin && at < begin + size; }));
  }
}

TEST_CASE("groups of any shares mix with plain stages, and give one node's logits") {
  const std::vector<Token> prompt = seeded_tokens(8);
  ModelRunner whole(Divisible::file().source, {{0, 6}, StageRole::single, Divisible::workload()});
  const auto expected = whole.forward({{{0, 0, 8, 8}}, prompt}, {});
  for (const std::vector<LocalCluster::Crew>& crews :
       {std::vector<LocalCluster::Crew>{{{0, 6}, {1, 1, 1}}},
        {{{0, 6}, {1, 2, 1, 5, 1}}},
        {{{0, 2}, {1, 2}}, {{2, 3}}, {{3, 6}, {1, 1}}},
        {{{0, 1}}, {{1, 5}, {1, 1, 1}}, {{5, 6}}}}) {
    LocalCluster local(5);
    Fleet fleet(local.network, local.cluster);
    fleet.open_model(Divisible::file().source);
    Pipeline pipeline(fleet, {local.stages_for(crews)}, Divisible::workload());
    CHECK(relative_error(prompt_logits(pipeline, prompt), expected) < 1e-4);
    CHECK(pipeline.generate(request) == Divisible::reply(request));
  }
}

TEST_CASE("a standby takes over from any member of a group, with its share of the cache") {
  for (const int lost : {0, 1}) {
    LocalCluster local(3);
    local.cluster.nodes[0].group = local.cluster.nodes[1].group = "g";
    local.cluster.nodes[2].role = NodeRole::standby;
    local.cluster.nodes[2].standby_for = local.cluster.nodes[lost].address;
    Deployment deployment = deploy(local);
    Pipeline& pipeline = deployment.pipeline();
    CHECK(disturbed_reply(pipeline, request, 20, [&] { local.stop(lost); }) ==
          Divisible::reply(request));
    CHECK(deployment.plan().stages[lost].node == 2);
    CHECK(pipeline.scheduler().counts().recomputed_tokens < 30);
  }
}

TEST_CASE(
    "a group that loses a member goes on with the rest, and one that is drained loses no cache") {
  for (const bool is_drained : {false, true}) {
    LocalCluster local(3);
    for (Node& node : local.cluster.nodes) node.group = "g";
    Deployment deployment = deploy(local);
    Pipeline& pipeline = deployment.pipeline();
    Request longer = request;
    longer.max_tokens = 300;
    const auto leave = [&] { is_drained ? local.workers.front().drain([] {}) : local.stop(0); };
    CHECK(disturbed_reply(pipeline, longer, 5, leave) == Divisible::reply(longer));
    CHECK(deployment.plan().stages.size() == 2);
    CHECK(deployment.plan().world_size() == 1);
    CHECK((pipeline.scheduler().counts().recomputed_tokens == 0) == is_drained);
  }
}

TEST_CASE("a member that lacks the model is sent little more than its share") {
  const SeededFile file({.layers = 1, .vocabulary = 40'000});
  const TempDir cache;
  LocalCluster local(2, {.cache_dir = cache.path()});
  local.cluster.nodes[1].ckpt_dir = cache / "none";
  Fleet fleet(local.network, local.cluster);
  fleet.open_model(file.source);
  Pipeline pipeline(fleet, {local.stages_for({{{0, 1}, {3, 1}}})}, Divisible::workload());
  ModelRunner whole(file.source, {{0, 1}, StageRole::single, Divisible::workload()});
  CHECK(relative_error(prompt_logits(pipeline, {39'999, 2}),
                       whole.forward({{{0, 0, 2, 2}}, {39'999, 2}}, {})) < 0.01);

  Connection worker = local.network.dial(local.cluster.nodes[1].address).get();
  worker.send(encode(AskStatus{}));
  const Bytes received = receive<StageStatus>(worker, Seconds(60)).received_bytes;
  CHECK((received > 0 && received < std::filesystem::file_size(file.path) / 3));
}

}  // namespace baton::testing
