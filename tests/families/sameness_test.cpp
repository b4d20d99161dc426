#include "runtime/kernels/kernel_set.hpp"
#include "tests/families/family_file.hpp"

namespace baton::testing {
namespace {

const std::vector<Token> prompt = family_prompt();

std::span<const float> from_position(const std::vector<float>& logits, int position) {
  return std::span(logits).subspan(position * Recipe::vocabulary);
}

// ggml's kernels change their last bits with the batch.
void check_same(std::span<const float> actual, std::span<const float> expected) {
  if (chosen_kernel_set() != nullptr) {
    CHECK(std::ranges::equal(actual, expected));
  } else {
    CHECK(usual_error(actual, expected) < 5 * float_tolerance);
  }
}

void check_sameness(const Family& family, const char* type, const BlockSpec& other) {
  CAPTURE(type);
  const FamilyFile file(family.recipe(TensorType::parse(type)));
  const std::vector<float> alone =
      Stages(file.source, {}, {.workload = other.workload}).logits(prompt);
  Stages stages(file.source, {legal_cuts(file.source.index()).back()}, other);
  const std::vector<float> together = logits_in_company(stages, prompt, 100);
  check_same(together, std::span(alone).first(together.size()));

  const auto part = [](int position, int outputs) {
    const auto first = prompt.begin() + position;
    return Batch{{{1, position, 20, outputs}}, {first, first + 20}};
  };
  CHECK(stages.forward(part(0, 0)).empty());
  check_same(stages.forward(part(20, 1)), from_position(alone, 39).first(Recipe::vocabulary));

  const int reused = 105 - rollback_reach;
  for (ModelRunner& runner : stages.runners) runner.copy_prefix({0, 1, reused});
  for (const int slot : {1, 0})
    check_same(stages.logits(prompt, slot, reused), from_position(alone, reused));
}

}  // namespace

TEST_CASE("no bit depends on the cut, the batch, its outputs, wrong guesses or a copied prefix") {
  for_each_family(
      [](const Family& family) { check_sameness(family, "F16", {.workload = small_steps}); });
}

TEST_CASE("nor, with quantised weights and caches, on the threads or on paging") {
  BlockSpec spec{.workload = small_steps, .threads = 2, .expert_cache_bytes = 2 * megabyte};
  spec.workload.cache_type = TensorType::parse("Q8_0");
  for_each_family([&](const Family& family) { check_sameness(family, "Q4_0", spec); });
}

}  // namespace baton::testing
