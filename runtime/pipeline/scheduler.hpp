#pragma once

#include <deque>
#include <map>
#include <optional>
#include <set>
#include <utility>

#include "runtime/pipeline/request.hpp"
#include "runtime/pipeline/slots.hpp"
#include "runtime/pipeline/speculation.hpp"
#include "runtime/pipeline/step.hpp"

namespace baton {

struct SchedulerCounts {
  int running = 0;
  int waiting = 0;

  // Since the start.
  std::uint64_t prompt_tokens = 0;
  std::uint64_t reused_tokens = 0;  // of those, found in the cache
  std::uint64_t pooled_tokens = 0;  // or computed by a prefill pool
  std::uint64_t generated_tokens = 0;
  std::uint64_t drafted_tokens = 0;
  std::uint64_t accepted_tokens = 0;    // of those drafted
  std::uint64_t recomputed_tokens = 0;  // because their cache was lost
};

// Decides what goes into the pipeline next. It does no I/O and knows every request's tokens.
class Scheduler {
 public:
  // With every stream decoding, `decode_batch` of them share a step.
  Scheduler(const Workload& workload, int stages, int decode_batch = 1);

  // Starts each prompt from the longest prefix that any slot holds. The blocks must copy prefixes.
  void reuse_prefixes() { reuse_prefixes_ = true; }

  // Verifies guesses while the pipeline has room to spare. The workload needs logit rows for them.
  void speculate(Speculation speculation) { speculation_ = std::move(speculation); }

  // For blocks with windows or recurrent state: no run starts more than `reach` positions before
  // the furthest that its slot has reached, except at 0.
  void limit_rollback(int reach);

  // Holds back decoding until every admitted prompt is through, so that the two can be timed apart.
  void separate_phases() { separate_phases_ = true; }

  // Requests beyond the workload's streams wait their turn. Throws InputError.
  RequestId submit(Request request);

  RequestId next_request_id() const { return next_request_; }

  // Frees the request's slot at once. Nothing happens if it has finished.
  void cancel(RequestId request);

  // Nothing while the pipeline is full, or all requests are waiting for a token.
  std::optional<Step> next_step();

  // Takes the result of the oldest step in flight. Throws Error if it is not that.
  std::vector<Generated> complete(const StepResult& result);

  // Steps in flight that have become useless since the last call. Stages may pass them on unrun.
  std::vector<std::uint64_t> take_useless_steps();

  // A prompt for a prefill pool, without its last token. The slot is the pool's until the errand
  // ends, even if its request is cancelled.
  struct Errand {
    int slot = 0;
    std::vector<Token> tokens;
  };

  // From now on, prompts with that many new tokens become errands. With nothing, none do.
  void use_prefill_pool(std::optional<int> least_tokens);
  std::optional<Errand> next_errand();
  bool awaits_errand(int slot) const { return running_.contains(slot); }
  void end_errand(int slot, int held);  // which every stage has of its tokens

  // Slots whose requests have ended since the last call.
  std::vector<int> take_freed_slots() { return std::exchange(freed_slots_, {}); }
  std::vector<int> running_slots() const;
  bool is_running(RequestId request) const;

  struct Abandoned {
    std::vector<std::uint64_t> steps;
    std::vector<RequestId> dropped;  // in flight at several failures in a row, so the likely cause
  };

  // The pipeline has broken: no step in flight will have a result. Every delivered token stands.
  Abandoned abandon_steps();

  // How many of a slot's `tokens` every stage has the cache for, and can go on from.
  using Held = std::function<int(int slot, std::span<const Token> tokens)>;

  // Goes on in another pipeline, which first computes again whatever it does not hold. No step may
  // be in flight.
  void resume(const Workload& workload, int stages, double link_seconds, const Held& held);

  std::vector<RequestId> cancel_all();

  bool has_steps_in_flight() const { return !flights_.empty(); }
  bool idle() const { return waiting_.empty() && running_.empty() && flights_.empty(); }
  const Workload& workload() const { return workload_; }
  SchedulerCounts counts() const;

 private:
  struct Sequence {
    RequestId id;
    Request request;
    std::vector<Token> tokens;  // the prompt, the reply, and then the guesses that were sent
    int sent = 0;               // how many of them have entered the pipeline
    int answered = 0;           // how many have been through it, now or before a failure
    int reused = 0;
    int failures = 0;          // with a step of its own in flight, since it last got further
    std::uint64_t ticket = 0;  // on each of its runs; a new one disowns those in flight
    std::uint64_t last_step = 0;
    OpenGuesses guesses;

    int certain() const { return static_cast<int>(tokens.size() - guesses.sent.size()); }
    int unsent() const { return static_cast<int>(tokens.size()) - sent; }
    bool is_behind() const { return sent < answered; }
    int replied() const { return certain() - static_cast<int>(request.prompt.size()); }
  };
  struct Flight {
    std::uint64_t id = 0;
    std::vector<Run> runs;
    std::vector<std::uint64_t> tickets;
    bool decodes = false;
    bool prefills = false;
    std::vector<PrefixCopy> copies;
    bool skippable = true;  // it has no copies, and has not been reported as useless
  };
  struct Departure {  // a step being put together
    Step step;
    Flight flight;
  };

  void admit();
  bool suits_pool(const Request& request, const Slots::Claim& claim) const;
  bool is_in_flight(int slot) const;
  std::vector<int> slots_in_turn(bool replying) const;
  void add_guesses(Departure& next, const std::vector<int>& replying);
  void add_decodes(Departure& next, const std::vector<int>& replying);
  void add_prompts(Departure& next, bool others_reply);
  void add_replay(Departure& next, int slot, int room);
  void add_run(Departure& next, int slot, int count, int outputs);
  int flights_of(const Sequence& sequence) const;
  bool is_current(const Flight& flight, std::size_t run) const;
  bool is_wanted(const Flight& flight) const;
  bool accept(int slot, Generated& generated);
  void finish(int slot);

  Workload workload_;
  int stages_;
  int decode_groups_;
  int most_open_guesses_ = max_context;
  bool reuse_prefixes_ = false;
  bool separate_phases_ = false;
  std::optional<Speculation> speculation_;
  Slots slots_;
  std::vector<PrefixCopy> copies_;  // for the next step
  std::vector<int> freed_slots_;
  std::optional<int> least_pooled_tokens_;
  std::set<int> due_;   // slots that will go on an errand once no step has them
  std::set<int> away_;  // on one
  std::deque<Sequence> waiting_;
  std::map<int, Sequence> running_;  // by slot
  std::deque<Flight> flights_;
  SchedulerCounts counts_;
  RequestId next_request_ = 0;
  std::uint64_t next_step_ = 0;
  std::uint64_t next_ticket_ = 0;
};

}  // namespace baton
