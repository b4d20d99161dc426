#include "runtime/pipeline/stage_runner.hpp"

namespace baton {

void StageRunner::run(Step step, const std::function<void(const Message&)>& emit) {
  check_batch(step.batch, workload_);
  std::span<const float> values = block_->forward(step.batch, step.hidden);
  const std::size_t rows = samples(role_) ? step.batch.outputs() : step.batch.tokens.size();
  if (rows > 0 && (values.empty() || values.size() % rows != 0)) {
    throw Error("the block gave {} values for {} rows", values.size(), rows);
  }
  if (!samples(role_)) {
    step.hidden = std::vector(values.begin(), values.end());  // `values` may be the old one
    step.precision = precision_;
    return emit(std::move(step));
  }

  const std::size_t vocabulary = rows > 0 ? values.size() / rows : 0;
  StepResult result{.id = step.id};
  for (std::size_t r = 0; r < step.batch.runs.size(); ++r) {
    const Run& run = step.batch.runs[r];
    for (int i = run.count - run.outputs; i < run.count; ++i) {
      const auto logits = values.subspan(result.tokens.size() * vocabulary, vocabulary);
      if (step.return_logits) emit(LogitsRow{{logits.begin(), logits.end()}});
      result.tokens.push_back(sample(logits, step.sampling[r], run.position + i));
    }
  }
  emit(std::move(result));
}

}  // namespace baton
