#pragma once

#include "runtime/pipeline/prefill_pipeline.hpp"
#include "runtime/pipeline/standbys.hpp"

namespace baton {

// Keeps a pipeline running on whichever nodes are there: it chooses the plan, and sees the
// handovers and the standbys through. It does no I/O. docs/failures.md gives the rules.
class Recovery {
 public:
  // Without `succession`, only standbys and the return of a node can mend `plan`.
  Recovery(Outbox& out, Scheduler& scheduler, const Cluster& cluster, Plan plan, Workload workload,
           std::optional<Succession> succession);

  void node_arrived(std::size_t node, int threads, std::optional<NodeCaps> measured);
  void node_lost(std::size_t node, std::string_view cause);

  void take(std::size_t node, const Done& done);
  void take(std::size_t node, const LinkLost& lost);
  void take(std::size_t node, const Holding& holding);
  void take(std::size_t node, const Failure& failure);
  void take(std::size_t node, const Leaving& leaving);
  void take(std::size_t node, const Heartbeat& heartbeat);

  // Acts on all of the above and on the time.
  void advance();

  // Why the others could not do without the node. Nothing if they could.
  std::optional<NoFit> objection_to_losing(std::size_t node);

  // A retired node is released once others have its layers.
  void set_retired(std::size_t node, bool retired);

  // Retired nodes that had to be kept after all, since the last call, and why.
  std::vector<std::pair<std::size_t, std::string>> take_reinstated();

  bool is_routed() const { return !chain_.blocks.empty(); }
  bool takes_steps() const { return is_routed() && !(handover_ && handover_->pauses_traffic()); }
  bool has_spares_loading() const;  // standbys, or a prefill pool
  PrefillPipeline& prefill() { return prefill_; }

  // Tickets that are settled once the standbys have all that the stages have now.
  std::vector<Ticket> await_standbys() { return assignments_.await_feeds(chain_.blocks); }
  Assignments& assignments() { return assignments_; }

  // Why requests are refused, naming the nodes.
  const std::optional<std::string>& outage() const { return outage_; }

  // What is being done about a change; empty if nothing is.
  std::string_view activity() const;

  // The plan that runs, or last ran. Some of its standbys may be absent.
  const Plan& plan() const { return plan_; }
  const Roster& roster() const { return roster_; }
  const std::optional<Succession>& succession() const { return succession_; }

 private:
  using Standing = Roster::Standing;
  struct Doubt {  // a lost link, until it is known whether both its ends live
    std::size_t from;
    std::size_t to;
    bool was_up;
    std::string cause;
    std::array<Ticket, 2> roll_calls;
  };

  std::string name(std::size_t node) const { return cluster_.nodes[node].address.text(); }
  Availability available(Standing standing) const;
  Availability available_for_prefill() const;
  void remove(std::size_t node, std::optional<Seconds> call_after);
  void settle_doubts();
  void stop_if_broken();
  void reconsider();
  std::optional<Plan> relief(Availability available) const;
  std::optional<Plan> relief_without_loading() const;
  std::variant<Plan, NoFit> successor() const;
  void keep_the_departing(const NoFit& no_fit);
  void refuse_requests(const NoFit& no_fit);
  void fail(const std::vector<RequestId>& requests, const std::string& why);
  void hand_over_to(Plan plan);
  void advance_handover();
  void release_the_departed();
  void tend_spares();
  void tend_prefill();
  void look_for_gain();
  void forget_ended_requests();

  Outbox& out_;
  Scheduler& scheduler_;
  const Cluster& cluster_;
  Workload workload_;
  std::optional<Succession> succession_;
  Roster roster_;
  Assignments assignments_;
  Standbys standbys_;
  PrefillPipeline prefill_;

  Plan plan_;
  Chain chain_;  // empty unless the plan runs
  std::optional<Handover> handover_;
  std::vector<Doubt> doubts_;
  std::optional<std::string> outage_;
  Instant stopped_at_;  // of traffic
  bool has_started_ = false;
  bool winding_down_ = false;  // a leaving node that nothing can replace finishes its requests
  bool has_news_ = true;
  bool spares_need_tending_ = false;
  std::optional<Instant> gathering_until_;
  Instant next_retry_;         // of cut links, in an outage
  Instant next_review_;        // of the probations
  Availability reviewed_;      // what the planner has been asked about, less what has failed since
  Availability staffed_from_;  // when the prefill pool was last looked at
  std::set<std::size_t> remeasured_;  // their stages in the plan were laid out for another machine
  std::vector<std::pair<std::size_t, std::string>> reinstated_;
};

}  // namespace baton
