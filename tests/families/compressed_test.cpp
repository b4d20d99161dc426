#include <fstream>

#include "planner/requantise.hpp"
#include "tests/families/family_file.hpp"
#include "tests/support/mentions.hpp"

namespace baton::testing {
namespace {

// Long enough for three pools of 128, and for every ring to go round twice.
const std::vector<Token> prompt = family_prompt(420);
const BlockSpec usual{
    .workload = {.context = 421, .streams = 2, .micro_batch = 50, .logit_rows = 50}};
const std::string table = "blk.1.ffn_gate_tid2eid.weight";

Recipe deepseek4() { return compressed_families().front().recipe(TensorType::parse("F32")); }

std::span<const Token> first(int count) { return std::span(prompt).first(count); }

}  // namespace

TEST_CASE("pools of 128 give llama.cpp's logits") {
  const FamilyFile file(deepseek4());
  CHECK(error_against_record("deepseek4-420", Stages(file.source, {}, usual).logits(prompt, 1)) <
        float_tolerance);
}

TEST_CASE("a pool made of wrong guesses is made again, and pools follow a copy and a move") {
  const FamilyFile file(deepseek4());
  const int kept = 380;
  Stages undisturbed(file.source, {}, usual);
  undisturbed.logits(first(kept));
  const std::vector<float> expected = undisturbed.logits(prompt, 0, kept);

  Stages stages(file.source, {}, usual);
  Stages standby(file.source, {}, usual);
  ModelRunner& runner = stages.runners.front();
  stages.logits(first(kept));
  stages.forward({{{0, kept, 30, 1}}, seeded_tokens(30)});
  runner.copy_prefix({0, 1, kept});
  for (int begin = 0; begin < kept; begin += 19) {
    for (int layer = 0; layer < 4; ++layer) {
      const CacheSpan span{0, layer, begin, begin + 19};
      standby.runners.front().restore_cache(span, runner.save_cache(span));
    }
  }
  CHECK(standby.runners.front().checkpoints(0).value_or(std::vector{0}).back() == kept);
  CHECK(standby.logits(prompt, 0, kept) == expected);
  for (const int slot : {0, 1}) CHECK(stages.logits(prompt, slot, kept) == expected);
  check_refuses<Error>([&] { runner.restore_cache({0, 1, 0, 8}, {}); }, {"bytes"});
}

TEST_CASE("a longer context costs only its pools") {
  const auto shapes = cache_shapes(deepseek4().index);
  const auto growth = [&](int layer) {
    const CacheShape shape = shapes[layer].value_or(CacheShape{});
    return shape.bytes({.context = 8192, .streams = 1}) -
           shape.bytes({.context = 4096, .streams = 1});
  };
  CHECK(growth(0) == 0);
  CHECK(growth(1) == 4096 / 4 * (64 + 128) * 2);
  CHECK(growth(2) == 4096 / 128 * 64 * 2);
}

TEST_CASE("a table of experts is never converted, and is refused if a row repeats or lacks one") {
  const FamilyFile file(deepseek4());
  const TensorInfo& info = *file.source.find(table);
  CHECK(requantised_type(info, TensorType::parse("Q4_0")) == info.type);
  for (const std::array<std::int32_t, 3> row : {std::array{0, 1, 8}, {2, -1, 0}, {5, 1, 5}}) {
    std::fstream(file.path, std::ios::in | std::ios::out | std::ios::binary)
        .seekp(static_cast<std::streamoff>(info.offset + 7 * sizeof row))
        .write(reinterpret_cast<const char*>(row.data()), sizeof row);
    check_refuses([&] { Stages(file.source, {}, usual); }, {table, "row 7"});
  }
}

TEST_CASE("settings of compressed attention that cannot be run are refused by name") {
  const std::map<std::string, Metadata::Value> wrong{
      {"attention.compress_ratios", std::vector<std::int64_t>{0, 4, 64, 4}},
      {"attention.compress_rope_freq_base", 0.0},
      {"attention.head_count_kv", std::int64_t{2}},
      {"attention.indexer.key_length", std::int64_t{16}},
      {"attention.output_group_count", std::int64_t{3}},
      {"attention.sliding_window", std::int64_t{0}},
      {"attention.value_length", std::int64_t{32}},
      {"expert_gating_func", std::int64_t{2}}};
  for (const auto& setting : wrong) {
    Recipe recipe = deepseek4();
    recipe.set(setting.first, setting.second);
    check_refuses([&] { check_model(FamilyFile(recipe).source, small_steps); }, {setting.first});
  }
}

}  // namespace baton::testing
