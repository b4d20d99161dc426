// Every family on this machine's first GPU, against the CPU. Each case prints its largest error.

#include <ranges>

#include "probe/devices.hpp"
#include "tests/families/family_file.hpp"
#include "tests/pipeline/local_cluster.hpp"

namespace baton::testing {
namespace {

constexpr double f16_tolerance = 0.03;

std::string first_gpu() {
  const std::vector<Device> devices = list_devices();
  if (devices.size() > 1) return devices[1].name;
  std::fputs("Skipped: this build drives no GPU.\n", stderr);
  std::_Exit(77);
}

BlockSpec with_rounded_cache(BlockSpec spec) {
  spec.workload = small_steps;
  spec.workload.cache_type = TensorType::parse("Q8_0");
  return spec;
}

struct Trial {
  BlockSpec on_gpu() const {
    return {.workload = small_steps,
            .layer_devices = std::vector(all.size(), gpu),
            .head_device = gpu,
            .experts_on_gpu = all};
  }

  void place_on_gpu(Stage& stage) const {
    stage.devices = {{gpu, stage.layers}};
    stage.experts_on_gpu = stage.layers;
    if (stage.layers.end == all.end) stage.head_device = gpu;
  }

  // A GPU rounds to 8 bits in other places than the CPU does, and families differ tenfold in how
  // much that shows. So the measure is what rounding the cache does to this one on the CPU.
  void allow_rounding() {
    const std::vector<float> rounded = Stages(source, {}, with_rounded_cache({})).logits(prompt);
    tolerance = 4 * usual_error(rounded, expected);
  }

  void check(std::span<const float> logits, int first_position = 0) {
    const double error = usual_error(
        logits, std::span(expected).subspan(first_position * Recipe::vocabulary, logits.size()));
    CHECK(error < tolerance);
    worst = std::max(worst, error);
  }

  const TensorSource& source;
  LayerRange all;
  double& worst;
  double tolerance = f16_tolerance;
  std::string gpu = first_gpu();
  std::vector<Token> prompt = family_prompt();
  std::vector<float> expected = Stages(source, {}, {.workload = small_steps}).logits(prompt);
};

void for_each_trial(std::string_view title, const std::function<void(Trial&)>& run) {
  for (const std::string type : {"F16", "Q4_0"}) {
    CAPTURE(type);
    double worst = 0;
    for_each_family([&](const Family& family) {
      const Recipe recipe = family.recipe(TensorType::parse(type));
      const FamilyFile file(recipe);
      Trial trial{file.source, {0, recipe.layers()}, worst};
      if (type != "F16") trial.allow_rounding();
      run(trial);
    });
    fmt::print("{}, {}: error {:.1e}\n", title, type, worst);
  }
}

}  // namespace

TEST_CASE("a GPU gives the CPU's logits, alone or cut into stages") {
  for_each_trial("All on the GPU", [](Trial& trial) {
    for (const auto& cuts : {std::vector<int>(), legal_cuts(trial.source.index())})
      trial.check(Stages(trial.source, cuts, trial.on_gpu()).logits(trial.prompt));
  });
}

TEST_CASE("so it does with experts in RAM or on disk, and with the last layers on the CPU") {
  for_each_trial("Partly on the GPU", [](Trial& trial) {
    BlockSpec spec = trial.on_gpu();
    const auto check = [&] { trial.check(Stages(trial.source, {}, spec).logits(trial.prompt)); };
    spec.experts_on_gpu = {};
    check();
    spec.expert_cache_bytes = 2 * megabyte;
    check();
    std::ranges::fill(
        spec.layer_devices | std::views::drop(legal_cuts(trial.source.index()).back()), "cpu");
    check();
  });
}

TEST_CASE("so it does with a quantised cache") {
  for_each_trial("A Q8_0 cache", [](Trial& trial) {
    trial.allow_rounding();
    trial.check(Stages(trial.source, {}, with_rounded_cache(trial.on_gpu())).logits(trial.prompt));
  });
}

TEST_CASE("so it does beside another stream, after wrong guesses, and from a copied prefix") {
  for_each_trial("In company", [](Trial& trial) {
    Stages stages(trial.source, {}, trial.on_gpu());
    trial.check(logits_in_company(stages, trial.prompt, 100));
    const int reused = 105 - rollback_reach;
    stages.runners.front().copy_prefix({0, 1, reused});
    trial.check(stages.logits(trial.prompt, 1, reused), reused);
  });
}

TEST_CASE("a cache goes on from a GPU to the CPU, and from the CPU to a GPU") {
  for_each_trial("A moved cache", [](Trial& trial) {
    constexpr int moved = 90;
    const BlockSpec gpu = trial.on_gpu();
    const BlockSpec cpu{.workload = small_steps};
    for (const auto& [source, target] : {std::pair(gpu, cpu), {cpu, gpu}}) {
      Stages from(trial.source, {}, source);
      Stages to(trial.source, {}, target);
      from.logits(std::span(trial.prompt).first(moved + 1), 1);
      for (int layer = 0; layer < trial.all.end; ++layer) {
        const CacheSpan span{1, layer, 0, moved + 1};
        to.runners.front().restore_cache(span, from.runners.front().save_cache(span));
      }
      trial.check(to.logits(trial.prompt, 1, moved), moved);
    }
  });
}

TEST_CASE("a group may have a CPU and two unequal members on a GPU") {
  for_each_trial("A group", [](Trial& trial) {
    LocalCluster local(3);
    Fleet fleet(local.network, local.cluster);
    fleet.open_model(trial.source);
    Plan plan{local.stages_for({{trial.all, {2, 1, 1}}})};
    for (const int member : {0, 2}) trial.place_on_gpu(plan.stages[member]);
    Pipeline pipeline(fleet, plan, small_steps);
    trial.prompt.resize(65);  // two full steps, and a lone token
    trial.check(prompt_logits(pipeline, trial.prompt));
  });
}

}  // namespace baton::testing
