#include "planner/pins.hpp"
#include "tests/families/family_file.hpp"
#include "tests/support/mentions.hpp"

namespace baton::testing {

TEST_CASE("a setting that is damaged or not implemented is refused by name") {
  using Counts = std::vector<std::int64_t>;
  const std::tuple<const char*, const char*, Metadata::Value> cases[] = {
      {"deepseek2-v3", "expert_gating_func", std::int64_t{4}},
      {"deepseek2-v3", "expert_group_count", std::int64_t{3}},
      {"deepseek2-v3", "rope.dimension_count", std::int64_t{96}},
      {"deepseek2-v3", "attention.kv_lora_rank", std::int64_t{0}},
      {"glm4moe", "rope.dimension_sections", Counts{4, 4, 4, 4}},
      {"glm-dsa", "attention.indexer.types", Counts{0, 1, 1, 1}},
      {"glm-dsa", "attention.indexer.key_length", std::int64_t{16}},
      {"glm5-next", "attention.indexer.kpool", std::int64_t{1}},
      {"glm5-next", "attention.indexer.kpool_select_tail", false},
      {"glm5-next", "attention.indexer.top_k", std::int64_t{42}},
      {"glm5-next", "attention.indexer.types", Counts{1, 1, 0, 1}},
      {"glm5-next", "hyper_connection.count", std::int64_t{2}},
      {"glm5-next", "hyper_connection.sinkhorn_iterations", std::int64_t{1} << 20},
      {"glm5-next", "kda.gate_lower_bound", 1.0},
      {"glm5-next", "rope.dimension_count", std::int64_t{32}},
      {"glm5-next", "swiglu_clamp_exp", std::vector<double>{1}},
      {"glm-dsa", "attention.indexer.top_k", std::int64_t{0}}};
  const SeededFile unread({});
  for (const auto& wrong : cases) {
    const char* key = std::get<1>(wrong);
    Recipe recipe = recipe_of(std::get<0>(wrong));
    recipe.set(key, std::get<2>(wrong));
    recipe.index.files = {unread.path};
    check_refuses([&] { check_model(TensorSource(recipe.index), small_steps); }, {key});
  }
}

TEST_CASE("layers that share an indexer are never cut apart") {
  Recipe recipe = recipe_of("glm-dsa", "F16");
  const FamilyFile file(recipe);
  const auto readers = readers_across_cuts(price_model(file.source.index(), {}));
  CHECK(readers == std::vector<std::optional<int>>{{}, 1, {}, 3, {}});
  check_refuses([&] { Stages(file.source, {3}, {.workload = small_steps}); }, {"indexer"});

  // Without a list, as in the first files of GLM-5.2.
  recipe.index.metadata.values.erase("glm-dsa.attention.indexer.types");
  CHECK(cache_shapes(recipe.index)[3]->picked_by == std::nullopt);
  recipe.set("context_length", 1 << 20);
  CHECK(cache_shapes(recipe.index)[2]->picked_by == std::nullopt);
  CHECK(cache_shapes(recipe.index)[3]->picked_by == 2);
}

TEST_CASE(
    "one matrix for keys and values serves in each float type, for chunks and single tokens") {
  const std::vector<Token> tokens = seeded_tokens(12);
  const auto logits = [&](std::string_view type) {
    const FamilyFile file(recipe_of("deepseek2-lite", type));
    return Stages(file.source, {}, {.workload = small_steps}).logits(tokens);
  };
  const std::vector<float> expected = logits("F32");
  for (const char* type : {"F16", "BF16"}) CHECK(usual_error(logits(type), expected) < 0.03);
}

}  // namespace baton::testing
