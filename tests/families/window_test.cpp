#include "planner/model_cost.hpp"
#include "runtime/model/ring_contents.hpp"
#include "tests/families/family_file.hpp"
#include "tests/support/mentions.hpp"

namespace baton::testing {
namespace {

constexpr int window = 24;
const BlockSpec usual{.workload = small_steps};

// Random runs, some of which start where they may not, against a ring that labels its rows.
void check_ring_against_labels(std::mt19937& random, int rows) {
  RingContents ring(window, rows);
  std::vector<int> labels(rows, -1);
  const auto finds_window = [&](int position) {
    for (int p = std::max(0, position - window + 1); p < position; ++p) {
      if (labels[p % rows] != p) return false;
    }
    return true;
  };
  for (int step = 0; step < 200; ++step) {
    const int position = std::max(0, ring.end() + 3 - static_cast<int>(random() % 30));
    const int count = 1 + static_cast<int>(random() % 32);
    const bool is_true = position <= ring.end() && finds_window(position);
    REQUIRE(ring.may_start(position) == is_true);
    std::ranges::replace_if(labels, [&](int label) { return label >= position; }, -1);
    for (int p = position; p < position + count; ++p) labels[p % rows] = is_true ? p : -1;
    ring.note_run(position, count);
  }
}

}  // namespace

TEST_CASE("a ring lets a run start exactly where its whole window is still there") {
  std::mt19937 random(3);
  for (int rows = window + 32; rows < window + 70; ++rows) check_ring_against_labels(random, rows);
}

TEST_CASE("a ring that has gone round twice gives the logits of one that has room for all") {
  const FamilyFile file(recipe_of("gemma4-dense", "F16"));
  const std::vector<Token> tokens = seeded_tokens(230);
  BlockSpec roomy = usual;
  roomy.workload.micro_batch = roomy.workload.context;
  Stages ring(file.source, {}, usual);
  Stages whole(file.source, {}, roomy);
  CHECK(ring.runners.front().cache_bytes() < whole.runners.front().cache_bytes());
  CHECK(usual_error(ring.logits(tokens, 2), whole.logits(tokens)) < float_tolerance);

  // The other's span is longer than this ring, which keeps the end of it.
  for (int layer = 0; layer < 3; ++layer) {
    ring.runners.front().restore_cache({1, layer, 0, 230},
                                       whole.runners.front().save_cache({0, layer, 0, 230}));
  }
  const std::vector<int> starts = ring.runners.front().checkpoints(1).value_or(std::vector{0});
  CHECK(ring.runners.front().checkpoints(2) == starts);
  CHECK((starts.front() == 230 - rollback_reach - 1 && starts.back() == 230));
  CHECK(usual_error(ring.logits(tokens, 1, starts.front()),
                    whole.logits(tokens, 0, starts.front())) < float_tolerance);
}

TEST_CASE("a run after a skipped step is finite, is no checkpoint, and can be taken back") {
  const FamilyFile file(recipe_of("gpt-oss", "F16"));
  const std::vector<Token> tokens = family_prompt();
  Stages stages(file.source, {}, usual);
  Stages undisturbed(file.source, {}, usual);
  for (Stages* each : {&stages, &undisturbed}) each->logits(std::span(tokens).first(100));
  const std::vector<float> garbage = stages.forward({{{0, 105, 4, 4}}, seeded_tokens(4)});
  CHECK(std::ranges::all_of(garbage, [](float logit) { return std::isfinite(logit); }));
  CHECK(stages.runners.front().checkpoints(0).value_or(std::vector{0}).back() == 100);
  CHECK(stages.logits(tokens, 0, 100) == undisturbed.logits(tokens, 0, 100));
}

TEST_CASE("bytes that are no whole number of a span's positions are refused") {
  const FamilyFile file(recipe_of("gemma4-shared", "F16"));
  ModelRunner runner(file.source, {.layers = {0, 5}, .workload = small_steps});
  for (const auto& [layer, bytes] : {std::pair(0, 100), {0, 3 * 256}, {2, 256}, {4, 256}}) {
    check_refuses<Error>(
        [&] { runner.restore_cache({0, layer, 0, 2}, std::vector<std::byte>(bytes)); }, {"bytes"});
  }
}

TEST_CASE("a stage cannot begin between a cache and a layer that reads it") {
  const FamilyFile file(recipe_of("gemma4-shared", "F16"));
  check_refuses([&] { Stages(file.source, {2}, usual); }, {"layer 3", "layer 1", "cut"});
}

TEST_CASE("per-layer embeddings cross a cut at the width that the planner prices") {
  const FamilyFile file(recipe_of("gemma4-shared", "F16"));
  Stages stages(file.source, {1}, usual);
  const std::span<const float> hop = stages.runners.front().forward({{{0, 0, 1, 1}}, {5}}, {});
  CHECK(std::ssize(hop) == price_model(file.source.index(), {}).hop_width);
}

TEST_CASE("without a stated cap, Gemma 4's logits are capped at 30 and Gemma 3's are not") {
  const auto logits = [](const char* family, std::optional<double> cap) {
    Recipe recipe = recipe_of(family, "F16");
    std::erase_if(recipe.index.metadata.values,
                  [](const auto& entry) { return entry.first.ends_with("softcapping"); });
    if (cap) recipe.set("final_logit_softcapping", Metadata::Value(*cap));
    return Stages(FamilyFile(recipe).source, {}, usual).logits(seeded_tokens(2));
  };
  CHECK(logits("gemma4-dense", {}) == logits("gemma4-dense", 30));
  CHECK(logits("gemma4-dense", {}) != logits("gemma4-dense", 0));
  CHECK(logits("gemma3", {}) == logits("gemma3", 0));
}

TEST_CASE("settings of windows and shared caches that cannot be run are refused by name") {
  const auto check_refused = [](const char* family, const char* key, const Metadata::Value& value,
                                std::string_view words) {
    Recipe recipe = recipe_of(family, "F16");
    recipe.set(key, value);
    check_refuses([&] { check_model(FamilyFile(recipe).source, small_steps); }, {words});
  };
  check_refused("gemma4-dense", "attention.sliding_window_pattern", std::int64_t{3}, "_pattern");
  check_refused("gemma4-dense", "attention.value_length_swa", std::int64_t{64}, "value_length");
  check_refused("gemma4-dense", "rope.dimension_count_swa", std::int64_t{64}, "count_swa");
  check_refused("gemma3", "attention.shared_kv_layers", std::int64_t{1}, "shared_kv_layers");
  check_refused("gemma4-shared", "attention.sliding_window",
                std::vector<std::int64_t>{24, 24, 24, 8, 24}, "another window");
}

}  // namespace baton::testing
