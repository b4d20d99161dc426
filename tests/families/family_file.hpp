#pragma once

#include <doctest/doctest.h>

#include <algorithm>
#include <fstream>
#include <iterator>
#include <random>

#include "tests/families/family.hpp"
#include "tests/families/stages.hpp"
#include "tests/support/seeded_file.hpp"

namespace baton::testing {

inline constexpr double float_tolerance = 0.01;
inline const Workload small_steps{
    .context = 256, .streams = 3, .micro_batch = 32, .logit_rows = 32};

struct FamilyFile : SeededFile {
  explicit FamilyFile(const Recipe& recipe)
      : SeededFile({}, [&](TensorIndex& index) { index = recipe.index; }) {}
};

// For each family, or only those whose names hold $BATON_FAMILY.
inline void for_each_family(const std::function<void(const Family&)>& check) {
  const char* wanted = std::getenv("BATON_FAMILY");
  for (const Family& family : families()) {
    CAPTURE(family.name);
    if (wanted == nullptr || family.name.contains(wanted)) check(family);
  }
}

inline std::vector<int> legal_cuts(const TensorIndex& index) {
  const auto shapes = cache_shapes(index);
  std::vector<int> cuts;
  for (int cut = 1; cut < std::ssize(shapes); ++cut) {
    const auto reaches_back = [&](const auto& shape) { return shape->first_needed(cut) < cut; };
    if (std::none_of(shapes.begin() + cut, shapes.end(), reaches_back)) cuts.push_back(cut);
  }
  return cuts;
}

// Slot 0 takes the prompt a few tokens at a time, each run with wrong guesses after it, and in the
// same steps as another stream.
inline std::vector<float> logits_in_company(Stages& stages, std::span<const Token> prompt,
                                            int length) {
  std::mt19937 random(7);
  std::vector<float> logits;
  for (int position = 0, other = 0; position < length;) {
    const int right = std::min(length - position, 1 + static_cast<int>(random() % 9));
    const int wrong = static_cast<int>(random() % 6);
    Batch batch{{{2, other, 3, 1}, {0, position, right + wrong, right + wrong}},
                seeded_tokens(3 + right + wrong, random())};
    std::copy_n(prompt.begin() + position, right, batch.tokens.begin() + 3);
    const std::vector<float> rows = stages.forward(batch);
    std::copy_n(rows.begin() + Recipe::vocabulary, right * Recipe::vocabulary,
                std::back_inserter(logits));
    position += right;
    other = random() % 8 == 0 ? 0 : other + 3;
  }
  return logits;
}

// The relative error that three rows in four stay under. In the others a near tie between experts
// may have fallen the other way.
inline double usual_error(std::span<const float> actual, std::span<const float> expected,
                          std::size_t row = Recipe::vocabulary) {
  REQUIRE((actual.size() == expected.size() && !actual.empty()));
  std::vector<double> errors;
  for (std::size_t at = 0; at < actual.size(); at += row)
    errors.push_back(relative_error(actual.subspan(at, row), expected.subspan(at, row)));
  REQUIRE(std::ranges::all_of(errors, [](double error) { return std::isfinite(error); }));
  std::ranges::sort(errors);
  return errors[errors.size() * 3 / 4];
}

// A record has the oracle's first 12 logits of every fourth position, from the fourth on.
inline double error_against_record(std::string_view name, const std::vector<float>& logits) {
  constexpr std::size_t recorded_logits = 12;
  std::ifstream file(fmt::format("{}/{}.txt", ORACLE_FOLDER, name));
  const std::vector<float> expected{std::istream_iterator<float>(file), {}};
  std::vector<float> ours;
  for (std::size_t position = 3; position < logits.size() / Recipe::vocabulary; position += 4)
    std::copy_n(&logits[position * Recipe::vocabulary], recorded_logits, std::back_inserter(ours));
  return usual_error(ours, expected, recorded_logits);
}

}  // namespace baton::testing
