#pragma once

#include <optional>
#include <span>

#include "base/units.hpp"
#include "runtime/text/token.hpp"

namespace baton {

struct Guess {
  static constexpr int grades = 4;

  Token token = 0;
  int grade = 0;  // higher is surer; the scheduler learns how often each grade is right
};

// Guesses a sequence's next token, far more cheaply than the model can tell it.
class Drafter {
 public:
  virtual ~Drafter() = default;

  // `tokens` may end in earlier guesses. Empty if it has no idea.
  virtual std::optional<Guess> guess(int slot, std::span<const Token> tokens) = 0;

  virtual Seconds time_per_guess() const { return Seconds(0); }
};

// Finds the longest earlier occurrence of the sequence's ending, and guesses what followed it.
class NgramDrafter final : public Drafter {
 public:
  std::optional<Guess> guess(int slot, std::span<const Token> tokens) override;
};

}  // namespace baton
