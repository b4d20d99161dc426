#include "runtime/text/sampling.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "base/error.hpp"

namespace baton {
namespace {

// Probabilities are fixed-point fractions of the largest. Their sums are then exact, and the
// result does not depend on the order in which a standard library's selection leaves them.
using Weight = std::uint64_t;
constexpr float full_weight = 0x1p38F;
constexpr float least_exponent = -27;  // exp() of anything less gives a weight of zero

struct Candidate {
  Token token;
  float logit;
  Weight weight;
};

constexpr auto likelier = [](const Candidate& a, const Candidate& b) {
  return a.logit != b.logit ? a.logit > b.logit : a.token < b.token;
};

Weight total_weight(std::span<const Candidate> candidates) {
  Weight total = 0;
  for (const Candidate& candidate : candidates) total += candidate.weight;
  return total;
}

Token likeliest(std::span<const float> logits) {
  Token best = -1;
  float highest = -std::numeric_limits<float>::infinity();
  for (std::size_t i = 0; i < logits.size(); ++i) {
    if (logits[i] <= highest) continue;
    if (std::isnan(logits[i])) throw Error("the model's logit for token {} is NaN", i);
    highest = logits[i];
    best = static_cast<Token>(i);
  }
  if (std::ranges::none_of(logits, [](float x) { return std::isfinite(x); })) {
    throw Error("the model gave no finite logit");
  }
  return best;
}

// In order of id.
std::vector<Candidate> weigh(std::span<const float> logits, float highest, float temperature) {
  std::vector<Candidate> candidates;
  candidates.reserve(logits.size());
  for (std::size_t i = 0; i < logits.size(); ++i) {
    const float exponent = (logits[i] - highest) / temperature;
    if (exponent < least_exponent) continue;
    const auto weight = static_cast<std::int64_t>(std::exp(exponent) * full_weight);
    candidates.push_back({static_cast<Token>(i), logits[i], static_cast<Weight>(weight)});
  }
  return candidates;
}

// The last of the fewest, likeliest candidates that hold `share` of the weight. Each round halves
// the pool, so this takes linear time where sorting would not.
Candidate last_of_nucleus(std::span<Candidate> pool, double share) {
  auto missing = static_cast<Weight>(std::ceil(share * static_cast<double>(total_weight(pool))));
  while (pool.size() > 1) {
    const std::size_t half = pool.size() / 2;
    std::ranges::nth_element(pool, pool.begin() + half, likelier);
    const Weight front = total_weight(pool.first(half));
    if (front >= missing) {
      pool = pool.first(half);
    } else {
      missing -= front;
      pool = pool.subspan(half);
    }
  }
  return pool.front();
}

// The least likely candidate that top-k and then top-p keep.
Candidate last_kept(std::vector<Candidate> pool, const Sampling& sampling) {
  if (sampling.top_k > 0 && static_cast<std::size_t>(sampling.top_k) < pool.size()) {
    std::ranges::nth_element(pool, pool.begin() + sampling.top_k, likelier);
    pool.resize(sampling.top_k);
  }
  if (sampling.top_p < 1) return last_of_nucleus(pool, sampling.top_p);
  return *std::ranges::max_element(pool, likelier);
}

// SplitMix64's finaliser.
std::uint64_t scramble(std::uint64_t bits) {
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

// In [0, 1).
double uniform_draw(std::uint64_t seed, std::uint64_t position) {
  const std::uint64_t bits = scramble(scramble(seed) + (position + 1) * 0x9e3779b97f4a7c15);
  return static_cast<double>(bits >> 11) * 0x1p-53;
}

}  // namespace

void Sampling::validate() const {
  if (!std::isfinite(temperature) || temperature < 0) {
    throw InputError("the temperature must be 0 or more, not {}", temperature);
  }
  if (top_k < 0) throw InputError("top-k must be 0 or more, not {}", top_k);
  if (!(top_p >= 0 && top_p <= 1)) throw InputError("top-p must be from 0 to 1, not {}", top_p);
  if (!(min_p >= 0 && min_p <= 1)) throw InputError("min-p must be from 0 to 1, not {}", min_p);
}

Token sample(std::span<const float> logits, const Sampling& sampling, std::int64_t position) {
  sampling.validate();
  const Token best = likeliest(logits);
  if (sampling.temperature == 0 || std::isinf(logits[best])) return best;

  std::vector<Candidate> candidates = weigh(logits, logits[best], sampling.temperature);
  if (sampling.top_k > 0 || sampling.top_p < 1) {
    const Candidate last = last_kept(candidates, sampling);
    std::erase_if(candidates, [&](const Candidate& other) { return likelier(last, other); });
  }
  const auto least = static_cast<Weight>(sampling.min_p * full_weight);
  std::erase_if(candidates, [&](const Candidate& candidate) { return candidate.weight < least; });

  const auto total = static_cast<double>(total_weight(candidates));
  auto remaining = static_cast<Weight>(uniform_draw(sampling.seed, position) * total);
  for (const Candidate& candidate : candidates) {
    if (remaining < candidate.weight) return candidate.token;
    remaining -= candidate.weight;
  }
  return best;
}

}  // namespace baton
