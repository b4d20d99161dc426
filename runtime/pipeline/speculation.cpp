#include "runtime/pipeline/speculation.hpp"

#include <algorithm>
#include <utility>

namespace baton {
namespace {

constexpr int longest_rest = 64;

// A step that follows unverified ones is wasted, and in the way, unless they all hold.
constexpr double least_chance_to_follow = 0.4;

void follow(double& average, double sample, double memory) {
  average += (sample - average) / memory;
}

}  // namespace

int Speculation::extend(int slot, std::vector<Token>& tokens, OpenGuesses& open, int most) {
  double chance = 1;
  for (const Guess& guess : open.sent) chance *= hit_rate_[guess.grade];
  if (open.rest > 0 || one_token_seconds_ == 0 || chance < least_chance_to_follow) return 0;

  // A guess is added while it raises the tokens that the step is expected to give for its time.
  const double guess_seconds = drafter_->time_per_guess().count();
  const double extra_seconds = extra_token_share_ * one_token_seconds_ + guess_seconds;
  const double round_seconds = one_token_seconds_ + link_seconds_;
  double expected = 1;
  int added = 0;
  open.withheld.reset();
  for (chance = 1; added < most; ++added) {
    const std::optional<Guess> guess = drafter_->guess(slot, tokens);
    if (!guess) break;
    chance *= hit_rate_[guess->grade];
    if (chance * (round_seconds + added * extra_seconds) <= expected * extra_seconds) {
      open.withheld = guess;
      break;
    }
    expected += chance;
    tokens.push_back(guess->token);
    open.sent.push_back(*guess);
  }
  // Asking costs a draft model's time even when nothing comes of it.
  if (open.sent.empty() && open.withheld && guess_seconds > 0.02 * round_seconds) {
    open.rest = std::exchange(open.next_rest, std::min(2 * open.next_rest, longest_rest));
  }
  return added;
}

bool Speculation::settle(OpenGuesses& open, Token chosen) {
  open.rest = std::max(0, open.rest - 1);
  const bool was_sent = !open.sent.empty();
  const std::optional<Guess> guess =
      was_sent ? open.sent.front() : std::exchange(open.withheld, {});
  if (!guess) return false;
  const bool right = guess->token == chosen;
  follow(hit_rate_[guess->grade], right ? 1 : 0, 24);
  if (was_sent && right) {
    open.sent.pop_front();
    open.next_rest = std::max(1, open.next_rest / 2);
    return true;
  }
  open.sent.clear();
  open.withheld.reset();
  return false;
}

void Speculation::note_step(int tokens, double seconds) {
  if (tokens == 1) {
    follow(one_token_seconds_, seconds, one_token_seconds_ == 0 ? 1 : 8);
    // A cost that keeps all guesses back is never measured again, so it is slowly forgotten.
    if (extra_token_share_ > 0.5) follow(extra_token_share_, 0.5, 64);
  } else if (one_token_seconds_ > 0) {
    const double share = (seconds / one_token_seconds_ - 1) / (tokens - 1);
    follow(extra_token_share_, std::clamp(share, 0.0, 1.0), 4);
  }
}

}  // namespace baton
