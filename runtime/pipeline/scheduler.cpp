#include "runtime/pipeline/scheduler.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

namespace baton {
namespace {

// A reply's next token waits behind one chunk at each stage, so chunks shrink while any is running.
constexpr int chunk_beside_replies = 64;

// Up to this many lost reply tokens are computed again one at a time, as they first were, which
// gives the same bits. More go in chunks, which is much faster.
constexpr int most_tokens_replayed_singly = 16;

constexpr int most_failures_in_a_row = 4;

bool involves(std::span<const PrefixCopy> copies, int slot) {
  return std::ranges::any_of(
      copies, [&](const PrefixCopy& copy) { return copy.from == slot || copy.to == slot; });
}

int groups_of(int streams, int size) { return (streams + size - 1) / size; }

}  // namespace

Scheduler::Scheduler(const Workload& workload, int stages, int decode_batch)
    : workload_(workload),
      stages_(stages),
      decode_groups_(groups_of(workload.streams, decode_batch)),
      slots_(workload.streams) {}

void Scheduler::limit_rollback(int reach) {
  slots_.limit_rollback(reach);
  most_open_guesses_ = reach;
}

RequestId Scheduler::submit(Request request) {
  request.validate(workload_);
  std::vector<Token> tokens = request.prompt;
  waiting_.push_back({next_request_, std::move(request), std::move(tokens)});
  return next_request_++;
}

void Scheduler::cancel(RequestId request) {
  std::erase_if(waiting_, [&](const Sequence& sequence) { return sequence.id == request; });
  const auto found =
      std::ranges::find(running_, request, [](const auto& entry) { return entry.second.id; });
  if (found != running_.end()) finish(found->first);
}

void Scheduler::finish(int slot) {
  if (!away_.contains(slot)) slots_.release(slot);
  due_.erase(slot);
  running_.erase(slot);
  if (!std::ranges::contains(freed_slots_, slot)) freed_slots_.push_back(slot);
}

std::vector<RequestId> Scheduler::cancel_all() {
  std::vector<RequestId> all;
  for (const int slot : running_slots()) {
    all.push_back(running_.at(slot).id);
    finish(slot);
  }
  for (const Sequence& sequence : std::exchange(waiting_, {})) all.push_back(sequence.id);
  return all;
}

std::vector<int> Scheduler::running_slots() const {
  std::vector<int> slots;
  slots.reserve(running_.size());
  for (const auto& [slot, sequence] : running_) slots.push_back(slot);
  return slots;
}

bool Scheduler::is_running(RequestId request) const {
  return std::ranges::any_of(running_, [&](const auto& one) { return one.second.id == request; });
}

Scheduler::Abandoned Scheduler::abandon_steps() {
  Abandoned abandoned;
  for (const int slot : running_slots()) {
    Sequence& sequence = running_.at(slot);
    if (flights_of(sequence) == 0 || ++sequence.failures < most_failures_in_a_row) continue;
    abandoned.dropped.push_back(sequence.id);
    finish(slot);
  }
  for (const Flight& flight : std::exchange(flights_, {})) abandoned.steps.push_back(flight.id);
  return abandoned;
}

void Scheduler::resume(const Workload& workload, int stages, double link_seconds,
                       const Held& held) {
  BATON_ASSERT(flights_.empty() && workload.streams == workload_.streams);
  workload_ = workload;
  stages_ = stages;
  decode_groups_ = groups_of(workload.streams, workload.decode_batch);
  if (speculation_) speculation_->set_link_seconds(link_seconds);
  copies_.clear();
  for (int slot = 0; slot < workload.streams; ++slot)
    slots_.keep_first(slot, held(slot, slots_.tokens(slot)));
  for (auto& [slot, sequence] : running_) {
    sequence.tokens.resize(sequence.certain());
    sequence.guesses = {};
    sequence.sent = static_cast<int>(slots_.tokens(slot).size());
    counts_.recomputed_tokens += sequence.answered - sequence.sent;
  }
}

int Scheduler::flights_of(const Sequence& sequence) const {
  return static_cast<int>(std::ranges::count_if(flights_, [&](const Flight& flight) {
    return std::ranges::contains(flight.tickets, sequence.ticket);
  }));
}

SchedulerCounts Scheduler::counts() const {
  SchedulerCounts counts = counts_;
  counts.running = static_cast<int>(running_.size());
  counts.waiting = static_cast<int>(waiting_.size());
  return counts;
}

void Scheduler::use_prefill_pool(std::optional<int> least_tokens) {
  least_pooled_tokens_ = least_tokens;
  if (!least_tokens) due_.clear();
}

// The pool computes a prompt from its start, so one that is mostly cached stays here.
bool Scheduler::suits_pool(const Request& request, const Slots::Claim& claim) const {
  const auto fresh = static_cast<int>(request.prompt.size()) - claim.reused;
  return least_pooled_tokens_ && fresh >= std::max({2, *least_pooled_tokens_, claim.reused}) &&
         !request.wants_prompt_logits && !involves(copies_, claim.slot);
}

bool Scheduler::is_in_flight(int slot) const {
  return std::ranges::any_of(flights_, [&](const Flight& flight) {
    return std::ranges::contains(flight.runs, slot, &Run::slot) || involves(flight.copies, slot);
  });
}

std::optional<Scheduler::Errand> Scheduler::next_errand() {
  admit();
  std::optional<int> oldest;
  for (const int slot : due_) {
    if (!is_in_flight(slot) && (!oldest || running_.at(slot).id < running_.at(*oldest).id))
      oldest = slot;
  }
  if (!oldest) return std::nullopt;
  away_.insert(due_.extract(*oldest));
  const std::vector<Token>& prompt = running_.at(*oldest).request.prompt;
  return Errand{*oldest, {prompt.begin(), prompt.end() - 1}};
}

void Scheduler::end_errand(int slot, int held) {
  away_.erase(slot);
  if (!awaits_errand(slot)) return slots_.release(slot);
  Sequence& sequence = running_.at(slot);
  slots_.hold(slot, std::span(sequence.tokens).first(held));
  slots_.keep_first(slot, held);
  sequence.sent = sequence.answered = held;
  counts_.pooled_tokens += held;
}

void Scheduler::admit() {
  for (; !waiting_.empty() && slots_.has_free(); waiting_.pop_front()) {
    Sequence& sequence = waiting_.front();
    const std::span<const Token> prompt = sequence.request.prompt;
    // The last token is always run, for its logits.
    const bool reuses = reuse_prefixes_ && !sequence.request.wants_prompt_logits;
    Slots::Claim claim = slots_.claim(prompt.first(reuses ? prompt.size() - 1 : 0));
    if (suits_pool(sequence.request, claim)) {
      claim = {claim.slot};
      slots_.keep_first(claim.slot, 0);
      due_.insert(claim.slot);
    }
    if (claim.copy) copies_.push_back(*claim.copy);
    sequence.sent = sequence.answered = sequence.reused = claim.reused;
    sequence.ticket = next_ticket_++;
    counts_.prompt_tokens += prompt.size();
    counts_.reused_tokens += claim.reused;
    running_.emplace(claim.slot, std::move(sequence));
  }
}

// Replies that have waited longest come first. Steps go in turn to the oldest prompt and to the one
// with least left, so that neither a long nor a short one is held up by the other kind.
std::vector<int> Scheduler::slots_in_turn(bool replying) const {
  std::vector<int> slots;
  for (const auto& [slot, sequence] : running_) {
    if (due_.contains(slot) || away_.contains(slot)) continue;
    if ((sequence.replied() > 0 && !sequence.is_behind()) == replying) slots.push_back(slot);
  }
  std::ranges::sort(slots, {}, [&](int slot) {
    const Sequence& sequence = running_.at(slot);
    const std::uint64_t left = next_step_ % 2 == 0 ? sequence.unsent() : 0;
    return std::pair(replying ? sequence.last_step : left, sequence.id);
  });
  return slots;
}

void Scheduler::add_run(Departure& next, int slot, int count, int outputs) {
  Sequence& sequence = running_.at(slot);
  next.step.batch.runs.push_back({slot, sequence.sent, count, outputs});
  next.step.draws.push_back(
      {sequence.request.sampling, static_cast<int>(sequence.request.prompt.size())});
  const auto first = sequence.tokens.begin() + sequence.sent;
  next.step.batch.tokens.insert(next.step.batch.tokens.end(), first, first + count);
  next.flight.tickets.push_back(sequence.ticket);
  (sequence.replied() > 0 && outputs > 0 ? next.flight.decodes : next.flight.prefills) = true;
  sequence.sent += count;
  slots_.note_run(slot, sequence.sent);
  sequence.last_step = next.step.id;
}

// Gives a step to one reply: its newest token if that is unsent, and guesses at what follows.
void Scheduler::add_guesses(Departure& next, const std::vector<int>& replying) {
  for (const int slot : replying) {
    Sequence& sequence = running_.at(slot);
    if (flights_of(sequence) * std::ssize(replying) > stages_) continue;
    const auto length = static_cast<int>(sequence.tokens.size());
    const int unanswered =
        sequence.request.max_tokens - (length - std::ssize(sequence.request.prompt));
    const int rows = std::min(workload_.logit_rows, workload_.micro_batch) - sequence.unsent();
    const int open = static_cast<int>(sequence.guesses.sent.size());
    const int most =
        std::min({rows, workload_.context - length, unanswered - 1, most_open_guesses_ - open});
    counts_.drafted_tokens += speculation_->extend(slot, sequence.tokens, sequence.guesses, most);
    if (sequence.unsent() > 0) return add_run(next, slot, sequence.unsent(), sequence.unsent());
  }
}

// Fewer streams than planned make smaller groups, not fewer, so that the stages stay busy.
void Scheduler::add_decodes(Departure& next, const std::vector<int>& replying) {
  if (std::ranges::count_if(flights_, &Flight::decodes) >= decode_groups_) return;
  const int group = groups_of(static_cast<int>(replying.size()), decode_groups_);
  int room = std::min({group, workload_.logit_rows, workload_.micro_batch});
  for (const int slot : replying) {
    if (running_.at(slot).unsent() > 0 && room-- > 0) add_run(next, slot, 1, 1);
  }
}

// A replay has no outputs, and keeps the cuts that its tokens first had where that is cheap.
void Scheduler::add_replay(Departure& next, int slot, int room) {
  const Sequence& sequence = running_.at(slot);
  const auto prompt = static_cast<int>(sequence.request.prompt.size());
  int count = (sequence.sent < prompt ? std::min(prompt, sequence.answered) : sequence.answered) -
              sequence.sent;
  if (sequence.sent >= prompt && count <= most_tokens_replayed_singly) count = 1;
  if (sequence.request.wants_prompt_logits) count = std::min(count, workload_.logit_rows);
  if (room > 0) add_run(next, slot, std::min(count, room), 0);
}

void Scheduler::add_prompts(Departure& next, bool others_reply) {
  // Alone, prompts get a step more than there are stages, so that the first never waits for one.
  if (std::ranges::count_if(flights_, &Flight::prefills) >= stages_ + (others_reply ? 0 : 1))
    return;
  Batch& batch = next.step.batch;
  const auto decoding = static_cast<int>(batch.tokens.size());
  for (const int slot : slots_in_turn(false)) {
    const Sequence& sequence = running_.at(slot);
    const int chunk =
        others_reply ? decoding + chunk_beside_replies
                     : workload_.prompt_chunk(static_cast<int>(sequence.request.prompt.size()));
    const int room = std::min(chunk, workload_.micro_batch) - static_cast<int>(batch.tokens.size());
    if (sequence.is_behind()) {
      add_replay(next, slot, room);
      continue;
    }
    const int free_rows = workload_.logit_rows - batch.outputs();
    int count = std::min(sequence.unsent(), room);
    if (sequence.request.wants_prompt_logits) {
      // Logits come back for a whole step, so such a prompt has its steps to itself.
      if (count <= 0 || !batch.runs.empty()) continue;
      next.step.return_logits = true;
      return add_run(next, slot, std::min(count, free_rows), std::min(count, free_rows));
    }
    if (count == sequence.unsent() && free_rows == 0) --count;
    if (count > 0) add_run(next, slot, count, count == sequence.unsent() ? 1 : 0);
  }
}

std::optional<Step> Scheduler::next_step() {
  admit();
  std::vector<int> replying = slots_in_turn(true);
  for (const int slot : replying) {
    if (const auto copy = slots_.set_prompt_aside(slot)) copies_.push_back(*copy);
  }
  if (separate_phases_ && replying.size() < running_.size()) replying.clear();
  Departure next{{.id = next_step_}, {.id = next_step_}};
  const bool has_spare_room =
      std::ssize(running_) < std::max(2, stages_) && replying.size() == running_.size();
  if (speculation_ && has_spare_room) {
    add_guesses(next, replying);
  } else {
    add_decodes(next, replying);
    add_prompts(next, !replying.empty());
  }
  if (next.step.batch.runs.empty()) return std::nullopt;
  ++next_step_;
  next.step.copies = std::exchange(copies_, {});
  next.flight.copies = next.step.copies;
  next.flight.skippable = next.step.copies.empty();
  next.flight.runs = next.step.batch.runs;
  flights_.push_back(std::move(next.flight));
  return std::move(next.step);
}

bool Scheduler::is_current(const Flight& flight, std::size_t run) const {
  const auto found = running_.find(flight.runs[run].slot);
  return found != running_.end() && found->second.ticket == flight.tickets[run];
}

bool Scheduler::is_wanted(const Flight& flight) const {
  for (std::size_t run = 0; run < flight.runs.size(); ++run) {
    if (is_current(flight, run)) return true;
  }
  return false;
}

std::vector<std::uint64_t> Scheduler::take_useless_steps() {
  std::vector<std::uint64_t> useless;
  for (Flight& flight : flights_) {
    if (!flight.skippable || is_wanted(flight)) continue;
    flight.skippable = false;
    useless.push_back(flight.id);
  }
  return useless;
}

// Adds the model's choice to the reply. True if it was guessed, so that the run's next output
// holds.
bool Scheduler::accept(int slot, Generated& generated) {
  Sequence& sequence = running_.at(slot);
  const Request& request = sequence.request;
  const Token token = *generated.token;
  const int place = sequence.certain();
  const bool guessed = speculation_ && speculation_->settle(sequence.guesses, token);
  if (!guessed) {
    if (sequence.sent > place) sequence.ticket = next_ticket_++;
    sequence.sent = place;
    sequence.tokens.resize(place);
    sequence.tokens.push_back(token);
  }
  counts_.accepted_tokens += guessed ? 1 : 0;
  counts_.generated_tokens += request.max_tokens > 0 ? 1 : 0;
  generated.request = sequence.id;
  generated.is_first = sequence.replied() == 1;
  generated.reused_tokens = sequence.reused;
  if (request.max_tokens == 0) {
    generated.token.reset();
    generated.finish = Finish::max_tokens;
  } else if (request.ends_reply && request.ends_reply(token)) {
    generated.finish = Finish::end_of_text;
  } else if (sequence.replied() == request.max_tokens) {
    generated.finish = Finish::max_tokens;
  } else if (sequence.certain() > workload_.context) {
    generated.finish = Finish::context_full;
  }
  if (generated.finish != Finish::no) finish(slot);
  return guessed && generated.finish == Finish::no;
}

std::vector<Generated> Scheduler::complete(const StepResult& result) {
  if (flights_.empty() || flights_.front().id != result.id ||
      (is_wanted(flights_.front()) &&
       Batch{flights_.front().runs}.outputs() != std::ssize(result.choices))) {
    throw Error("the result of step {} is not the one that was due", result.id);
  }
  const Flight flight = std::move(flights_.front());
  flights_.pop_front();
  if (speculation_ && !flight.prefills && flight.runs.size() == 1 && !result.choices.empty()) {
    speculation_->note_step(flight.runs[0].count,
                            std::reduce(result.stage_seconds.begin(), result.stage_seconds.end()));
  }
  std::vector<Generated> generated;
  int rows_end = 0;
  for (std::size_t r = 0; r < flight.runs.size(); ++r) {
    const Run& run = flight.runs[r];
    rows_end += run.outputs;
    if (!is_current(flight, r)) continue;
    Sequence& sequence = running_.at(run.slot);
    const int end = run.position + run.count;
    for (int length = std::min(end, sequence.certain()); length <= end; ++length) {
      slots_.hold(run.slot, std::span(sequence.tokens).first(length));
      if (length > sequence.answered) sequence.failures = 0;
      sequence.answered = std::max(sequence.answered, length);
      if (length < sequence.certain()) break;  // the prompt or the replay goes on
      const StepResult::Choice& choice = result.choices[rows_end - 1 - (end - length)];
      if (choice.token == no_choice) throw Error("step {} found its cache gone", result.id);
      generated.push_back({.token = choice.token, .logprobs = choice.logprobs});
      if (!accept(run.slot, generated.back())) break;
    }
  }
  return generated;
}

}  // namespace baton
