#include "runtime/pipeline/scheduler.hpp"

#include <algorithm>

namespace baton {

void Request::validate(const Workload& workload) const {
  if (prompt.empty()) throw InputError("the prompt is empty");
  if (std::ssize(prompt) > workload.context) {
    throw InputError(
        "the prompt has {} tokens, and the context holds {}; shorten it, or raise "
        "`context` under [placement.objective]",
        prompt.size(), workload.context);
  }
  if (max_tokens < 0) throw InputError("cannot generate {} tokens", max_tokens);
  sampling.validate();
}

Scheduler::Scheduler(const Workload& workload, int stages, int decode_batch)
    : workload_(workload),
      stages_(stages),
      decode_groups_((workload.streams + decode_batch - 1) / decode_batch) {}

RequestId Scheduler::submit(Request request) {
  request.validate(workload_);
  std::vector<Token> tokens = request.prompt;
  waiting_.push_back({next_request_, std::move(request), std::move(tokens)});
  return next_request_++;
}

void Scheduler::admit() {
  for (int slot = 0; slot < workload_.streams && !waiting_.empty(); ++slot) {
    if (running_.contains(slot)) continue;
    running_.emplace(slot, std::move(waiting_.front()));
    waiting_.pop_front();
  }
}

std::vector<int> Scheduler::slots_by_age() const {
  std::vector<int> slots;
  for (const auto& [slot, sequence] : running_) {
    if (sequence.unsent() > 0) slots.push_back(slot);
  }
  std::ranges::sort(slots, {}, [&](int slot) { return running_.at(slot).id; });
  return slots;
}

// Adds as much of the sequence as the step has room for, if that is any.
void Scheduler::add_run(Step& step, int slot) {
  Sequence& sequence = running_.at(slot);
  const bool all_logits = sequence.request.wants_prompt_logits && !sequence.has_replied();
  const int free_rows = workload_.logit_rows - step.batch.outputs();
  // Logits come back for a whole step, so such a prompt has its steps to itself.
  if (free_rows == 0 || step.return_logits || (all_logits && !step.batch.runs.empty())) return;
  const int room = workload_.micro_batch - static_cast<int>(step.batch.tokens.size());
  const int count = std::min({sequence.unsent(), room, all_logits ? free_rows : room});
  if (count == 0) return;

  const int outputs = all_logits ? count : count == sequence.unsent() ? 1 : 0;
  step.batch.runs.push_back({slot, sequence.sent, count, outputs});
  step.sampling.push_back(sequence.request.sampling);
  step.return_logits = all_logits;
  const auto first = sequence.tokens.begin() + sequence.sent;
  step.batch.tokens.insert(step.batch.tokens.end(), first, first + count);
  sequence.sent += count;
}

std::optional<Step> Scheduler::next_step() {
  // One more than there are stages, so that the first has its next step before it is done.
  if (std::ssize(flights_) >= std::max(stages_ + 1, decode_groups_)) return std::nullopt;
  admit();
  const auto replying =
      std::ranges::count_if(running_, [](const auto& entry) { return entry.second.has_replied(); });
  const bool may_decode = !separate_phases_ || replying == std::ssize(running_);
  // Fewer streams than planned make smaller groups, not fewer, so that the stages stay busy.
  const auto group_size = may_decode ? (replying + decode_groups_ - 1) / decode_groups_ : 0;

  Step step{.id = next_step_};
  const std::vector<int> slots = slots_by_age();
  for (const int slot : slots) {
    if (running_.at(slot).has_replied() && std::ssize(step.batch.runs) < group_size) {
      add_run(step, slot);
    }
  }
  for (const int slot : slots) {
    if (!running_.at(slot).has_replied()) add_run(step, slot);
  }
  if (step.batch.runs.empty()) return std::nullopt;
  flights_.push_back({next_step_++, step.batch.runs});
  return step;
}

Generated Scheduler::accept(int slot, Token token) {
  Sequence& sequence = running_.at(slot);
  const Request& request = sequence.request;
  sequence.tokens.push_back(token);
  Generated generated{sequence.id, token};
  if (request.max_tokens == 0) {
    generated = {sequence.id, std::nullopt, Finish::max_tokens};
  } else if (request.ends_reply && request.ends_reply(token)) {
    generated.finish = Finish::end_of_text;
  } else if (std::ssize(sequence.tokens) - std::ssize(request.prompt) == request.max_tokens) {
    generated.finish = Finish::max_tokens;
  } else if (std::ssize(sequence.tokens) > workload_.context) {
    generated.finish = Finish::context_full;
  }
  if (generated.finish != Finish::no) running_.erase(slot);
  return generated;
}

std::vector<Generated> Scheduler::complete(const StepResult& result) {
  if (flights_.empty() || flights_.front().id != result.id ||
      Batch{flights_.front().runs}.outputs() != std::ssize(result.tokens)) {
    throw Error("the result of step {} is not the one that was due", result.id);
  }
  std::vector<Generated> generated;
  for (int outputs = 0; const Run& run : flights_.front().runs) {
    outputs += run.outputs;
    if (run.position + run.count == std::ssize(running_.at(run.slot).tokens)) {
      generated.push_back(accept(run.slot, result.tokens[outputs - 1]));
    }
  }
  flights_.pop_front();
  return generated;
}

}  // namespace baton
