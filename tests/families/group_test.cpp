#include "planner/model_cost.hpp"
#include "tests/families/family_file.hpp"
#include "tests/pipeline/local_cluster.hpp"
#include "tests/support/undisturbed.hpp"

namespace baton::testing {
namespace {

// Members add their partial sums in another order than one node does. Whatever is then rounded to a
// narrow type enlarges that last bit.
constexpr double exact_tolerance = 1e-3;
constexpr double quantised_tolerance = 0.05;

Workload exact_steps() {
  Workload workload = small_steps;
  workload.cache_type = TensorType::parse("F32");
  return workload;
}

double error_of_group(const FamilyFile& file, int layers, const std::vector<int>& weights,
                      const Workload& workload, Bytes expert_cache_bytes = 0) {
  LocalCluster local(static_cast<int>(weights.size()));
  Fleet fleet(local.network, local.cluster);
  fleet.open_model(file.source);
  Plan plan{local.stages_for({{{0, layers}, weights}})};
  for (Stage& member : plan.stages) member.expert_cache_bytes = expert_cache_bytes;
  Pipeline pipeline(fleet, plan, workload);
  const std::vector<Token> prompt = family_prompt(65);  // two full steps, and a lone token
  return usual_error(prompt_logits(pipeline, prompt),
                     Stages(file.source, {}, {.workload = workload}).logits(prompt));
}

}  // namespace

TEST_CASE(
    "each family gives the logits of one node in a group of two, and of three with unequal "
    "shares") {
  for_each_family([](const Family& family) {
    const Recipe recipe = family.recipe(TensorType::parse("F32"));
    const FamilyFile file(recipe);
    for (const std::vector<int>& weights : {std::vector{1, 1}, {1, 2, 9}})
      CHECK(error_of_group(file, recipe.layers(), weights, exact_steps()) < exact_tolerance);
  });
}

TEST_CASE(
    "so it does with quantised weights and paged experts, of which each holds what is planned") {
  for_each_family([](const Family& family) {
    const Recipe recipe = family.recipe(TensorType::parse("Q4_0"));
    const FamilyFile file(recipe);
    CHECK(error_of_group(file, recipe.layers(), {2, 1}, small_steps, megabyte) <
          quantised_tolerance);

    const ModelCost model = price_model(file.source.index(), {});
    const LayerRange all{0, recipe.layers()};
    const ModelRunner whole(file.source, {.layers = all, .workload = small_steps});
    const Share share{{2, 1}, 1};
    const ModelRunner member(file.source, {.layers = all, .workload = small_steps, .share = share});
    const ModelCost planned = share_of(model, share);
    CHECK(member.weight_bytes() < 0.8 * whole.weight_bytes());
    CHECK(whole.weight_bytes() - member.weight_bytes() ==
          doctest::Approx(model.weight_bytes(all) - planned.weight_bytes(all)).epsilon(0.03));
    Bytes cache_saved = 0;
    for (int layer = 0; layer < all.end; ++layer)
      cache_saved += model.layers[layer].cache.bytes(small_steps) -
                     planned.layers[layer].cache.bytes(small_steps);
    CHECK(whole.cache_bytes() - member.cache_bytes() == cache_saved);
  });
}

TEST_CASE(
    "each family's cache goes from a prefill pool to stages that are cut and shared otherwise") {
  for_each_family([](const Family& family) {
    const Recipe recipe = family.recipe(TensorType::parse("F32"));
    const FamilyFile file(recipe);
    const LayerRange all{0, recipe.layers()};
    const Request request{family_prompt(150), 12, {.temperature = 1, .seed = 5}};
    Workload roomy = exact_steps();
    roomy.micro_batch = roomy.context;
    const auto expected =
        undisturbed_reply(ModelRunner(file.source, {.layers = all, .workload = roomy}), request);

    const int cut = legal_cuts(file.source.index()).back();
    LocalCluster local(5);
    Fleet fleet(local.network, local.cluster);
    fleet.open_model(file.source);
    const Plan plan{.stages = local.stages_for({{{0, cut}}, {{cut, all.end}, {1, 1}}}),
                    .prefill = {local.stages_for({{all, {3, 2}}}, 3)}};
    Pipeline pipeline(fleet, plan, exact_steps());
    CHECK(pipeline.generate(request) == expected);
    CHECK(pipeline.scheduler().counts().pooled_tokens == 149);
  });
}

}  // namespace baton::testing
