#include "runtime/pipeline/deployment.hpp"
#include "tests/families/family_file.hpp"
#include "tests/pipeline/local_cluster.hpp"
#include "tests/support/undisturbed.hpp"

namespace baton::testing {

TEST_CASE("each family is probed, planned and served, and keeps its text through a failover") {
  for_each_family([](const Family& family) {
    const Recipe recipe = family.recipe(TensorType::parse("F16"));
    const FamilyFile file(recipe);
    const Request request{seeded_tokens(30), 90, {.temperature = 1, .seed = 5}};
    const auto expected = undisturbed_reply(
        ModelRunner(file.source, {.layers = {0, recipe.layers()}, .workload = small_steps}),
        request);

    LocalCluster local(3);
    std::vector<Node>& nodes = local.cluster.nodes;
    const int cut = legal_cuts(file.source.index()).back();
    nodes[0].layers = {0, cut};
    nodes[1].layers = {cut, recipe.layers()};
    nodes[2].role = NodeRole::standby;
    nodes[2].standby_for = nodes[0].address;
    Deployment deployment(local.network, local.cluster, file.source, small_steps, {},
                          {.duration = Seconds(0.01)});
    Pipeline& pipeline = deployment.pipeline();
    CHECK(disturbed_reply(pipeline, request, 80, [&] { local.stop(0); }) == expected);
    CHECK(pipeline.recovery().plan().stages[0].node == 2);
    CHECK(pipeline.scheduler().counts().recomputed_tokens < 100);  // so the moved cache was used
  });
}

}  // namespace baton::testing
