#include "runtime/pipeline/stage_runner.hpp"

namespace baton {

void StageRunner::copy_prefixes(const Step& step) {
  for (const PrefixCopy& copy : step.copies) {
    const auto is_slot = [&](int slot) { return slot >= 0 && slot < workload_.streams; };
    if (!is_slot(copy.from) || !is_slot(copy.to) || copy.from == copy.to || copy.count < 0 ||
        copy.count > std::ssize(histories_[copy.from])) {
      throw Error("cannot copy {} tokens from stream {} to {}", copy.count, copy.from, copy.to);
    }
    block_->copy_prefix(copy);
    histories_[copy.to].assign(histories_[copy.from].begin(),
                               histories_[copy.from].begin() + copy.count);
  }
}

void StageRunner::remember(const Batch& batch) {
  auto token = batch.tokens.begin();
  for (const Run& run : batch.runs) {
    std::vector<Token>& history = histories_[run.slot];
    history.resize(run.position);
    history.insert(history.end(), token, token + run.count);
    token += run.count;
  }
}

StepResult StageRunner::choose(const Step& step, std::span<const float> values,
                               const Emit& emit) const {
  StepResult result{.id = step.id};
  const std::size_t vocabulary = values.empty() ? 0 : values.size() / step.batch.outputs();
  for (std::size_t r = 0; r < step.batch.runs.size(); ++r) {
    const Run& run = step.batch.runs[r];
    const auto& [sampling, prompt_length] = step.draws[r];
    for (int end = run.position + run.count - run.outputs + 1; end <= run.position + run.count;
         ++end) {
      const auto logits = values.subspan(result.choices.size() * vocabulary, vocabulary);
      if (step.return_logits) emit(LogitsRow{{logits.begin(), logits.end()}});
      const Token token =
          sample_after(std::span(histories_[run.slot]).first(end), prompt_length, logits, sampling);
      result.choices.push_back({token, sampling.logprobs >= 0
                                           ? logprobs_of(logits, token, sampling.logprobs)
                                           : Logprobs{}});
    }
  }
  return result;
}

Seconds StageRunner::run(Step step, const Emit& emit) {
  if (step.skipped) {
    step.hidden.clear();
    samples(role_) ? emit(StepResult{.id = step.id, .stage_seconds = step.stage_seconds})
                   : emit(std::move(step));
    return Seconds(0);
  }
  const Instant start = Clock::now();
  check_batch(step.batch, workload_);
  copy_prefixes(step);
  remember(step.batch);
  const std::span<const float> values = block_->forward(step.batch, step.hidden);
  const std::size_t rows = samples(role_) ? step.batch.outputs() : step.batch.tokens.size();
  if (rows > 0 && (values.empty() || values.size() % rows != 0)) {
    throw Error("the block gave {} values for {} rows", values.size(), rows);
  }
  StepResult result =
      samples(role_) ? choose(step, rows > 0 ? values : values.first(0), emit) : StepResult{};
  const Seconds spent = Clock::now() - start;
  step.stage_seconds.push_back(static_cast<float>(spent.count()));
  if (samples(role_)) {
    result.stage_seconds = std::move(step.stage_seconds);
    emit(std::move(result));
  } else {
    step.hidden = std::vector(values.begin(), values.end());  // `values` may be the old one
    step.precision = precision_;
    emit(std::move(step));
  }
  return spent;
}

}  // namespace baton
