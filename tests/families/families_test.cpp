#include "planner/model_cost.hpp"
#include "tests/families/family_file.hpp"
#include "tests/support/mentions.hpp"

namespace baton::testing {
namespace {

const TensorType f32 = TensorType::parse("F32");
const TensorType f16 = TensorType::parse("F16");
const BlockSpec usual{.workload = small_steps};
const std::vector<Token> prompt = family_prompt();

double error_against_oracle(const Family& family, const Recipe& recipe) {
  return error_against_record(family.name,
                              Stages(FamilyFile(recipe).source, {}, usual).logits(prompt));
}

}  // namespace

TEST_CASE("each family gives llama.cpp's logits, and with a wrong setting does not") {
  for_each_family([](const Family& family) {
    CHECK(error_against_oracle(family, family.recipe(f32)) < float_tolerance);
    for (const auto& wrong : family.breaks) {
      CAPTURE(wrong.first);
      Recipe broken = family.recipe(f32);
      broken.set(wrong.first, wrong.second);
      CHECK(error_against_oracle(family, broken) > 5 * float_tolerance);
    }
  });
}

TEST_CASE("every legal cut gives the bits of the unsplit model") {
  for_each_family([](const Family& family) {
    const FamilyFile file(family.recipe(TensorType::parse("Q4_0")));
    CHECK(Stages(file.source, legal_cuts(file.source.index()), usual).logits(prompt) ==
          Stages(file.source, {}, usual).logits(prompt));
  });
}

TEST_CASE("the cache takes the bytes that the planner prices, quantised too") {
  for_each_family([](const Family& family) {
    const FamilyFile file(family.recipe(f16));
    const std::vector<float> expected = Stages(file.source, {}, usual).logits(prompt);
    for (const char* type : {"F16", "Q8_0"}) {
      BlockSpec spec = usual;
      spec.workload.cache_type = TensorType::parse(type);
      Stages stages(file.source, {}, spec);
      Bytes priced = 0;
      for (const LayerCost& layer : price_model(file.source.index(), {}).layers)
        priced += layer.cache.bytes(spec.workload);
      CHECK(stages.runners.front().cache_bytes() == priced);
      CHECK(usual_error(stages.logits(prompt), expected) < 0.15);
    }
  });
}

TEST_CASE("a cache that has moved, at once or step by step, goes on with the same bits") {
  for_each_family([](const Family& family) {
    const FamilyFile file(family.recipe(f16));
    const Recipe recipe = family.recipe(f16);
    Stages stage(file.source, {}, usual);
    Stages standby(file.source, {}, usual);
    const auto move = [&](int begin, int end) {
      for (int layer = 0; layer < recipe.layers(); ++layer) {
        const CacheSpan span{1, layer, begin, end};
        standby.runners.front().restore_cache(span, stage.runners.front().save_cache(span));
      }
    };
    stage.logits(std::span(prompt).first(110), 1);
    for (int begin = 0; begin < 110; begin += 22) move(begin, begin + 22);
    for (int position = 110; position < 114; ++position) {
      stage.logits(std::span(prompt).first(position + 1), 1, position);
      move(position, position + 1);
    }
    const auto checkpoints = standby.runners.front().checkpoints(1);
    CHECK((!checkpoints || std::ranges::count(*checkpoints, 113) == 1));
    CHECK(standby.logits(prompt, 1, 113) == stage.logits(prompt, 1, 113));
  });
}

TEST_CASE("a setting that would lose a layer, or some layers' routing, is refused by name") {
  const auto check_with = [](const std::string& key, const Metadata::Value& value) {
    Recipe recipe = llama_families().front().recipe(f16);
    recipe.set(key, value);
    return check_model(FamilyFile(recipe).source, small_steps);
  };
  using List = std::vector<std::int64_t>;
  CHECK(check_with("expert_used_count", List{3, 3, 3, 3}) == Recipe::vocabulary);
  check_refuses([&] { check_with("expert_used_count", List{3, 3, 2, 3}); },
                {"expert_used_count", "between layers"});
  check_refuses([&] { check_with("nextn_predict_layers", std::int64_t{1}); },
                {"nextn_predict_layers", "layer 3"});
}

TEST_CASE("in each family a tensor that is misshapen, or unknown, is refused by name") {
  for_each_family([](const Family& family) {
    const FamilyFile file(family.recipe(f16));
    const auto check_refused = [&](const TensorIndex& index, std::string_view name) {
      check_refuses([&] { check_model(TensorSource(index), small_steps); }, {name});
    };
    CHECK(check_model(file.source, small_steps) == Recipe::vocabulary);
    const std::string never_run = fmt::format("blk.{}.", family.recipe(f16).layers());
    for (std::size_t i = 0; i < file.source.index().tensors.size(); ++i) {
      TensorIndex index = file.source.index();
      if (index.tensors[i].name.starts_with(never_run)) continue;
      index.tensors[i].dims[0] += 2;
      CAPTURE(index.tensors[i].name);
      check_refused(index, "");
    }
    TensorIndex index = file.source.index();
    index.tensors.push_back({"blk.1.novelty.weight", {4}, f32});
    check_refused(index, "blk.1.novelty.weight");
  });
}

}  // namespace baton::testing
