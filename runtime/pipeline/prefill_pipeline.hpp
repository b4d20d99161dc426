#pragma once

#include <deque>

#include "runtime/pipeline/assignments.hpp"
#include "runtime/pipeline/holdings.hpp"
#include "runtime/pipeline/scheduler.hpp"

namespace baton {

// Runs a plan's prefill pool. It computes the scheduler's errands, and each stage sends its layers'
// caches to the decoding stages as they grow. Nothing depends on it: the scheduler goes on from
// whatever those stages say has arrived.
class PrefillPipeline {
 public:
  PrefillPipeline(Outbox& out, Assignments& assignments, Scheduler& scheduler)
      : out_(out), assignments_(assignments), scheduler_(scheduler) {}

  // Links and loads the pool of `plan`, whose other stages run on `decoding`.
  void start(const Plan& plan, const Chain& decoding);

  // Ends its links, and gives up the errands. Its blocks stay.
  void stop();

  // For when every decoding stage has taken a new route since stop(), and so takes no more cache.
  void return_all_errands();

  bool is_started() const { return !pool_.stages.empty(); }
  bool is_ready() const { return state_ == State::ready; }
  bool is_intact() const;
  std::vector<Ticket> links() const;

  // Ignores a result that it does not await.
  void take(std::size_t node, const StepResult& result);
  void take(std::size_t node, const Holding& holding);

  // Orders what is next, as far as the workers have answered.
  void advance();

 private:
  enum class State { stopped, loading, routing, ready };

  struct Errand : Scheduler::Errand {
    enum class Phase { computing, moving, asking };

    Phase phase = Phase::computing;
    int sent = 0;
    bool is_fed = false;  // its cache is on its way
    std::vector<Ticket> awaited;
    Holdings holdings;
  };

  struct Flight {
    std::uint64_t step;
    int slot;
  };

  bool are_settled(const std::vector<Ticket>& tickets) const;
  bool has_more_to_send(const Errand& errand) const;
  void send_steps();
  void ask(Errand& errand);
  bool advance(Errand& errand);

  Outbox& out_;
  Assignments& assignments_;
  Scheduler& scheduler_;

  State state_ = State::stopped;
  PrefillPool pool_;
  Chain chain_;
  std::vector<Assignments::Source> decoders_;
  std::map<Ticket, Assignments::Link> feeds_;
  std::vector<Ticket> awaited_;
  std::deque<Errand> errands_;  // the oldest first
  std::deque<Flight> flights_;
  std::uint64_t next_step_ = std::uint64_t{1} << 62;  // apart from the scheduler's
};

}  // namespace baton
