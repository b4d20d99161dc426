#pragma once

#include "planner/succession.hpp"
#include "runtime/pipeline/assignments.hpp"
#include "runtime/pipeline/holdings.hpp"
#include "runtime/pipeline/scheduler.hpp"

namespace baton {

// The way to a new plan: link, load, move the caches, route. From a pipeline that still runs, all
// that can be is done before its traffic pauses. It may be dropped at any point, as no step relies
// on what the caches hold until the stages have reported it.
class Handover {
 public:
  // `running` is empty if no pipeline does.
  Handover(Outbox& out, Assignments& assignments, Scheduler& scheduler,
           const std::optional<Succession>& succession, Plan target, const Chain& running);

  const Plan& target() const { return target_; }
  const Chain& chain() const { return chain_; }

  // Orders what is next, as far as the workers have answered.
  void advance();

  bool pauses_traffic() const { return phase_ >= Phase::pause; }
  bool has_stopped_traffic() const { return phase_ > Phase::pause; }
  bool is_done() const { return phase_ == Phase::done; }

  // For the user.
  std::string_view activity() const;

  // Complete once it is done.
  Holdings& holdings() { return holdings_; }

 private:
  enum class Phase { link, load, copy, pause, flush, reload, pull, route, done };
  bool has_lost_a_copy() const;
  void begin(Phase phase);
  void load_what_fits();
  void load_the_rest();
  void move_caches(MoveCache::Mode mode);
  void route();

  Outbox& out_;
  Assignments& assignments_;
  Scheduler& scheduler_;
  const std::optional<Succession>& succession_;
  Plan target_;
  std::vector<Assignments::Source> sources_;
  Chain chain_;
  std::vector<bool> loads_late_;  // by stage: its node must first free the running block
  Phase phase_ = Phase::link;
  std::vector<Ticket> awaited_;
  std::vector<Assignments::Link> cache_links_;  // of this phase
  int copies_ = 0;
  Holdings holdings_;
};

}  // namespace baton
