#include "runtime/text/sampling.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <random>
#include <vector>

#include "tests/support/mentions.hpp"

namespace baton {
namespace {

using testing::check_refuses;
constexpr float infinity = std::numeric_limits<float>::infinity();

// The textbook way: sort, then cut.
std::vector<double> expected_shares(const std::vector<float>& logits, const Sampling& sampling) {
  std::vector<std::size_t> order(logits.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(
      order, [&](auto a, auto b) { return std::pair(-logits[a], a) < std::pair(-logits[b], b); });
  if (sampling.top_k > 0) order.resize(sampling.top_k);
  const auto weight = [&](auto i) { return std::exp(double{logits[i]} / sampling.temperature); };
  double total = 0;
  for (const auto i : order) total += weight(i);
  std::vector<double> shares(logits.size());
  double kept = 0;
  for (const auto i : order) {
    if (kept >= sampling.top_p * total || weight(i) < sampling.min_p * weight(order[0])) break;
    kept += shares[i] = weight(i);
  }
  for (double& share : shares) share /= kept;
  return shares;
}

TEST_CASE("draws follow the distribution that sorting and cutting gives") {
  std::mt19937 random(1);
  for (int round = 0; round < 24; ++round) {
    std::vector<float> logits(20);
    for (float& logit : logits) logit = static_cast<float>(random() % 12) / 3;  // with ties
    const Sampling sampling{.temperature = round % 3 == 0 ? 0.7F : 1.5F,
                            .top_k = (round & 1) != 0 ? 7 : 0,
                            .top_p = (round & 2) != 0 ? 0.77F : 1,
                            .min_p = (round & 4) != 0 ? 0.3F : 0,
                            .seed = random()};
    constexpr int draws = 10'000;
    std::vector<double> shares(logits.size());
    for (int i = 0; i < draws; ++i) shares[sample(logits, sampling, i)] += 1.0 / draws;
    const auto expected = expected_shares(logits, sampling);
    for (std::size_t i = 0; i < logits.size(); ++i) {
      CAPTURE(round);
      CHECK(std::abs(shares[i] - expected[i]) <= 5 * std::sqrt(expected[i] / draws));
    }
  }
}

TEST_CASE("a draw depends on the seed and the position, and on nothing else") {
  const std::vector<float> flat(50'000);
  const Token token = sample(flat, {.temperature = 1, .seed = 7}, 3);
  CHECK(sample(flat, {.temperature = 1, .seed = 8}, 3) != token);
  CHECK(sample(flat, {.temperature = 1, .seed = 7}, 4) != token);
  CHECK(sample(flat, {.temperature = 1, .seed = 8}, 2) != token);
  CHECK(sample(flat, {.temperature = 1, .seed = 7}, 3) == token);
}

TEST_CASE("greedy, and every setting at its narrowest, picks the first of the likeliest") {
  const std::vector<float> logits{-infinity, 1, 3, 3, 2};
  for (int position = 0; position < 20; ++position) {
    CHECK(sample(logits, {}, position) == 2);
    CHECK(sample(logits, {.temperature = 1, .top_k = 1}, position) == 2);
    CHECK(sample(logits, {.temperature = 1, .top_p = 0}, position) == 2);
    CHECK(sample(std::vector<float>{1, 3, 2}, {.temperature = 1e-40F}, position) == 1);
    CHECK(sample(logits, {.temperature = 1e30F}, position) != 0);
  }
}

TEST_CASE("broken logits and settings are refused") {
  check_refuses<Error>([] { sample(std::vector{1.0F, std::nanf("")}, {}, 0); }, {"token 1", "NaN"});
  check_refuses<Error>([] { sample(std::vector{-infinity}, {}, 0); }, {"finite"});
  check_refuses<Error>([] { sample({}, {}, 0); }, {"finite"});
  check_refuses([] { Sampling{.temperature = -1}.validate(); }, {"temperature", "-1"});
  check_refuses([] { Sampling{.top_k = -2}.validate(); }, {"top-k", "-2"});
  check_refuses([] { Sampling{.top_p = 1.5}.validate(); }, {"top-p", "1.5"});
  check_refuses([] { Sampling{.min_p = std::nanf("")}.validate(); }, {"min-p"});
}

}  // namespace
}  // namespace baton
