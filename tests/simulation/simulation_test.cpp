#include <doctest/doctest.h>

#include "base/error.hpp"
#include "base/text.hpp"
#include "tests/simulation/scenario.hpp"

namespace baton::testing {
namespace {

constexpr std::uint64_t usual_seeds = 400;

std::optional<std::uint64_t> setting(const char* name) {
  const char* text = std::getenv(name);
  return text != nullptr ? parse_number<std::uint64_t>(text) : std::nullopt;
}

// Empty if every promise held.
std::string broken_promise(std::uint64_t seed, Tally& tally, PlantedBug bug, bool traced = false) {
  try {
    simulate(seed, tally, bug, traced);
    return {};
  } catch (const Error& error) {
    return fmt::format("BATON_SEED={}: {}", seed, error.what());
  }
}

}  // namespace

// BATON_SEEDS sets how many are run. BATON_SEED runs one, and tells its story.
TEST_CASE("under seeded faults no token is lost or doubled, and no request is stuck") {
  Tally tally;
  if (const auto seed = setting("BATON_SEED")) {
    REQUIRE(broken_promise(*seed, tally, PlantedBug::none, true) == "");
    return;
  }
  for (std::uint64_t seed = 0; seed < setting("BATON_SEEDS").value_or(usual_seeds); ++seed)
    CHECK(broken_promise(seed, tally, PlantedBug::none) == "");
  for (const auto& [what, count] : tally) fmt::print("{:>10} {}\n", count, what);
  for (const char* kind :
       {"running on", "moving to", "cannot serve", "stuck for", "cannot reach", "stands by",
        "is retired", "with 0 tokens", " + ", "prefill moves", "prefill too"}) {
    CHECK_MESSAGE(tally[fmt::format("notes: {}", kind)] > 0, std::string(kind));
  }
  CHECK(tally["tokens from a prefill pool"] > 0);
}

TEST_CASE("the simulation finds a planted bug") {
  for (const PlantedBug bug : {PlantedBug::skipped_steps_vanish, PlantedBug::last_row_not_copied}) {
    Tally tally;
    std::string found;
    for (std::uint64_t seed = 0; found.empty() && seed < usual_seeds; ++seed)
      found = broken_promise(seed, tally, bug);
    MESSAGE(found);
    CHECK(!found.empty());
  }
}

}  // namespace baton::testing
