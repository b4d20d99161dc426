#pragma once

#include <array>
#include <deque>
#include <memory>
#include <vector>

#include "runtime/pipeline/drafter.hpp"

namespace baton {

// The guesses that one sequence has open: those for its next tokens, in order.
struct OpenGuesses {
  std::deque<Guess> sent;
  std::optional<Guess> withheld;  // the one after those; not worth sending, but it is still scored
  int rest = 0;                   // tokens to let pass before a costly drafter is asked again
  int next_rest = 1;
};

// Decides how many guesses are worth verifying, from how often they have been right and from what a
// step's extra tokens have cost. It does no I/O.
class Speculation {
 public:
  // `link_seconds` is a step's time between stages.
  Speculation(std::unique_ptr<Drafter> drafter, double link_seconds)
      : drafter_(std::move(drafter)), link_seconds_(link_seconds) {}

  void set_link_seconds(double seconds) { link_seconds_ = seconds; }

  // Appends up to `most` guesses to `tokens` and to `open`, and gives their number.
  int extend(int slot, std::vector<Token>& tokens, OpenGuesses& open, int most);

  // Takes the model's own choice for the first open place. True if a sent guess was right; if one
  // was wrong, all are dropped.
  bool settle(OpenGuesses& open, Token chosen);

  // What all the stages together spent on a decode step of one sequence.
  void note_step(int tokens, double seconds);

 private:
  std::unique_ptr<Drafter> drafter_;
  double link_seconds_;
  std::array<double, Guess::grades> hit_rate_{0.3, 0.6, 0.8, 0.9};
  double one_token_seconds_ = 0;
  double extra_token_share_ = 0.2;  // of one_token_seconds_
};

}  // namespace baton
