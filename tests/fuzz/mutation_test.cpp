// Drives a target without libFuzzer, so that every build keeps it working.

#include <doctest/doctest.h>

#include <algorithm>
#include <random>

#include "base/error.hpp"
#include "tests/fuzz/target.hpp"

namespace baton::fuzz {
namespace {

bool is_accepted(std::string_view input) {
  try {
    consume(input);
    return true;
  } catch (const Error&) {
    return false;
  }
}

// Overwrites a byte, or replaces a few with a few of the donor's.
std::string mutated(std::string input, std::string_view donor, std::mt19937& random) {
  const std::size_t at = random() % input.size();
  if (random() % 2 == 0) {
    input[at] = static_cast<char>(random());
    return input;
  }
  const std::size_t from = random() % donor.size();
  const std::size_t removed = random() % 6;
  return input.replace(at, removed, donor.substr(from, random() % 9));
}

TEST_CASE("most seeds are accepted, so that mutations start deep in the reader") {
  const std::vector<std::string> inputs = seeds();
  CHECK(2 * std::ranges::count_if(inputs, is_accepted) > std::ssize(inputs));
}

TEST_CASE("a mutated seed is accepted or refused with an Error") {
  constexpr int rounds = 3000;
  const std::vector<std::string> inputs = seeds();
  std::mt19937 random(1);
  int accepted = 0;
  for (int round = 0; round < rounds; ++round) {
    const std::string& donor = inputs[random() % inputs.size()];
    const std::string input = mutated(inputs[round % inputs.size()], donor, random);
    INFO(input);
    REQUIRE_NOTHROW(accepted += is_accepted(input));
  }
  CHECK(accepted > 0);
  CHECK(accepted < rounds);
}

}  // namespace
}  // namespace baton::fuzz
