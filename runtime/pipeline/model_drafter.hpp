#pragma once

#include <vector>

#include "runtime/model/model_runner.hpp"
#include "runtime/pipeline/drafter.hpp"

namespace baton {

// Guesses with a small model that runs whole in this process, on the caller's thread.
class ModelDrafter final : public Drafter {
 public:
  // `small` must outlive it. Throws InputError if its tokens are not those of `target`.
  ModelDrafter(const TensorSource& small, const TensorSource& target, const Workload& workload,
               int threads);

  std::optional<Guess> guess(int slot, std::span<const Token> tokens) override;
  Seconds time_per_guess() const override { return time_per_guess_; }

 private:
  Workload workload_;
  std::int64_t shared_vocabulary_;
  ModelRunner runner_;
  std::vector<std::vector<Token>> cached_;  // by slot
  Seconds time_per_guess_{0};
};

}  // namespace baton
