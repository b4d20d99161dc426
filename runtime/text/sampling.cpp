#include "runtime/text/sampling.hpp"

#include <algorithm>
#include <array>
#include <bit>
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

// The last of the fewest, likeliest candidates whose weights add up to `missing`. Each round halves
// the pool, so this takes linear time where sorting would not.
Candidate last_of_nucleus(std::span<Candidate> pool, Weight missing) {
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

// Drops, by powers of two, the long tail that holding `needed` weight can do without.
void drop_tail(std::vector<Candidate>& candidates, Weight needed) {
  std::array<Weight, std::numeric_limits<Weight>::digits + 1> by_bits{};
  for (const Candidate& each : candidates) by_bits[std::bit_width(each.weight)] += each.weight;
  std::size_t bits = by_bits.size() - 1;
  for (Weight held = 0; held < needed && bits > 0; --bits) held += by_bits[bits];
  std::erase_if(candidates, [&](const Candidate& each) { return each.weight >> bits == 0; });
}

void keep_top_p(std::vector<Candidate>& candidates, double share) {
  const auto total = static_cast<double>(total_weight(candidates));
  const Weight needed = std::max<Weight>(1, static_cast<Weight>(std::ceil(share * total)));
  drop_tail(candidates, needed);
  std::vector<Candidate> pool = candidates;
  const Candidate last = last_of_nucleus(pool, needed);
  std::erase_if(candidates, [&](const Candidate& other) { return likelier(last, other); });
}

void keep_top_k(std::vector<Candidate>& candidates, std::size_t count) {
  if (count >= candidates.size()) return;
  std::ranges::partial_sort(candidates, candidates.begin() + count, likelier);
  candidates.resize(count);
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
  for (const auto& [name, value] :
       {std::pair("presence", presence_penalty), {"frequency", frequency_penalty}}) {
    if (!(std::abs(value) <= 2))
      throw InputError("the {} penalty must be from -2 to 2, not {}", name, value);
  }
  if (!(repeat_penalty >= 0.01F && repeat_penalty <= 100)) {
    throw InputError("the repeat penalty must be from 0.01 to 100, not {}", repeat_penalty);
  }
  if (repeat_window < 0)
    throw InputError("the repeat window must be 0 or more, not {}", repeat_window);
  if (logprobs < -1 || logprobs > 20)
    throw InputError("logprobs must be from 0 to 20, not {}", logprobs);
}

Token sample(std::span<const float> logits, const Sampling& sampling, std::int64_t position) {
  sampling.validate();
  const Token best = likeliest(logits);
  if (sampling.temperature == 0 || std::isinf(logits[best])) return best;

  std::vector<Candidate> candidates = weigh(logits, logits[best], sampling.temperature);
  if (sampling.top_k > 0) keep_top_k(candidates, sampling.top_k);
  if (sampling.top_p < 1) keep_top_p(candidates, sampling.top_p);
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

Token sample_after(std::span<const Token> tokens, std::int32_t prompt_length,
                   std::span<const float> logits, const Sampling& sampling) {
  const std::int64_t position = std::ssize(tokens) - 1;
  if (sampling.presence_penalty == 0 && sampling.frequency_penalty == 0 &&
      sampling.repeat_penalty == 1) {
    return sample(logits, sampling, position);
  }
  std::vector<float> penalised(logits.begin(), logits.end());
  const auto for_each_of = [&](std::span<const Token> part, const auto& change) {
    std::vector<bool> seen(logits.size());
    for (const Token token : part) {
      if (token < 0 || token >= std::ssize(logits)) continue;
      change(penalised[token], !seen[token]);
      seen[token] = true;
    }
  };
  for_each_of(tokens.last(std::min<std::size_t>(tokens.size(), sampling.repeat_window)),
              [&](float& logit, bool first) {
                if (first)
                  logit *= logit > 0 ? 1 / sampling.repeat_penalty : sampling.repeat_penalty;
              });
  for_each_of(tokens.subspan(std::min<std::size_t>(tokens.size(), prompt_length)),
              [&](float& logit, bool first) {
                logit -= sampling.frequency_penalty + (first ? sampling.presence_penalty : 0);
              });
  return sample(penalised, sampling, position);
}

Logprobs logprobs_of(std::span<const float> logits, Token chosen, int likeliest_count) {
  const float highest = logits[likeliest(logits)];
  std::vector<Candidate> candidates;
  candidates.reserve(logits.size());
  double total = 0;
  for (const float logit : logits) {
    total += std::exp(logit - highest);
    candidates.push_back({static_cast<Token>(candidates.size()), logit});
  }
  const float normaliser = highest + static_cast<float>(std::log(total));
  const auto count = std::min<std::size_t>(likeliest_count, candidates.size());
  std::ranges::partial_sort(candidates, candidates.begin() + count, likelier);
  Logprobs report{logits[chosen] - normaliser};
  for (const Candidate& candidate : std::span(candidates).first(count)) {
    report.likeliest.push_back({candidate.token, candidate.logit - normaliser});
  }
  return report;
}

}  // namespace baton
