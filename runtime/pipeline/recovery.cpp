#include "runtime/pipeline/recovery.hpp"

#include <algorithm>

#include "planner/objective.hpp"
#include "planner/report.hpp"

namespace baton {
namespace {

constexpr Seconds first_call_delay{0.125};
constexpr int most_call_doublings = 5;
constexpr int most_doublings_after_loads = 8;  // as each try costs the node its disk and memory
constexpr Seconds retry_interval{2};
// Nodes tend to come back together, and a plan for the first of them would be a poor one.
constexpr Seconds gathering_time{1.5};
constexpr Seconds review_interval{1};

bool has_gained(const Availability& now, const Availability& before) {
  for (std::size_t node = 0; node < before.usable.size(); ++node) {
    if (now.usable[node] && !before.usable[node]) return true;
  }
  return !std::ranges::includes(now.cut, before.cut);
}

}  // namespace

Recovery::Recovery(Outbox& out, Scheduler& scheduler, const Cluster& cluster, Plan plan,
                   Workload workload, std::optional<Succession> succession)
    : out_(out),
      scheduler_(scheduler),
      cluster_(cluster),
      workload_(workload),
      succession_(std::move(succession)),
      roster_(cluster),
      assignments_(out, cluster, roster_, workload_),
      standbys_(out, assignments_),
      prefill_(out, assignments_, scheduler),
      plan_(std::move(plan)),
      reviewed_{std::vector(roster_.size(), true)} {}

Availability Recovery::available(Standing standing) const {
  return roster_.availability(standing, out_.now);
}

void Recovery::node_arrived(std::size_t node, int threads, std::optional<NodeCaps> measured) {
  Roster::Member& member = roster_[node];
  member.latecomer = has_started_ || member.record.losses > 0 || measured;
  if (member.latecomer) out_.note("{} is there", name(node));
  member.present = true;
  member.threads = threads;
  member.trouble.clear();
  member.arrived = out_.now;
  if (outage_ && !is_routed() && !gathering_until_) gathering_until_ = out_.in(gathering_time);
  assignments_.add_node(node);
  // The plan may count on that memory, for another worker of the same machine.
  if (!has_started_ && work_of(plan_, node) == nullptr && standby_of(plan_, node) == nullptr)
    assignments_.free_leftovers(node);
  if (measured && succession_) {
    succession_->learn(node, std::move(*measured));
    remeasured_.insert(node);
  }
  has_news_ = true;
}

void Recovery::remove(std::size_t node, std::optional<Seconds> call_after) {
  roster_[node].present = roster_[node].leaving = false;
  assignments_.remove_node(node);
  reviewed_.usable[node] = false;
  std::erase_if(doubts_, [&](const Doubt& one) { return one.from == node || one.to == node; });
  if (handover_ && stage_of(handover_->target(), node) != nullptr) handover_.reset();
  out_.actions.emplace_back(Drop{node, roster_[node].retired ? std::nullopt : call_after});
  has_news_ = true;
}

void Recovery::node_lost(std::size_t node, std::string_view cause) {
  Roster::Member& member = roster_[node];
  member.trouble = fmt::format("{}: {}", name(node), cause);
  member.record.add_loss(out_.now);
  out_.note("{}", member.trouble);
  const int most = assignments_.is_loading(node) ? most_doublings_after_loads : most_call_doublings;
  remove(node, first_call_delay * (1 << std::min(member.record.losses, most)));
}

void Recovery::take(std::size_t node, const Done& done) { assignments_.settle(node, done.ticket); }

void Recovery::take(std::size_t node, const Holding& holding) {
  if (handover_) handover_->holdings().take(node, holding);
  prefill_.take(node, holding);
}

void Recovery::take(std::size_t node, const Failure& failure) {
  if (failure.block == no_ticket) return node_lost(node, failure.message);
  out_.note("{}: cannot load beside its stage: {}", name(node), failure.message);
  assignments_.note_failed_load(failure.block);
  has_news_ = true;
}

void Recovery::take(std::size_t node, const Leaving& /*leaving*/) {
  roster_[node].leaving = true;
  out_.note("{} is leaving", name(node));
  has_news_ = true;
}

void Recovery::take(std::size_t node, const LinkLost& lost) {
  const Assignments::Link* found = assignments_.link(lost.link);
  if (found == nullptr) return;
  const Assignments::Link link = *found;
  const bool was_up = assignments_.is_settled(lost.link);
  assignments_.disconnect(lost.link);
  if (link.target != no_ticket && !link.fills_running) return standbys_.note_lost_feed(link.target);

  std::size_t other = node == link.nodes.front() ? link.nodes.back() : link.nodes.front();
  for (const std::size_t member : link.nodes) {
    if (member != node && name(member) == lost.peer) other = member;
  }
  Doubt doubt{node, other, was_up,
              fmt::format("{}: cannot reach {}: {}", name(node), name(other), lost.cause)};
  for (int i = 0; const std::size_t end : {node, other}) {
    doubt.roll_calls.at(i) = assignments_.expect_answer(end, "answer a roll call");
    out_.send(end, RollCall{doubt.roll_calls.at(i++)});
  }
  doubts_.push_back(std::move(doubt));
  has_news_ = true;
}

void Recovery::take(std::size_t node, const Heartbeat& heartbeat) {
  // A link may be slow. The watchdog sees if a transfer stands still.
  if (heartbeat.loading == receiving_weights) assignments_.renew_loads(node);
  if (const auto stuck = roster_[node].watchdog.judge(heartbeat, out_.now, cluster_.failure_timeout,
                                                      plan_, work_of(plan_, node))) {
    node_lost(node, *stuck);
  }
}

void Recovery::settle_doubts() {
  std::erase_if(doubts_, [&](const Doubt& doubt) {
    const auto answered = [&](Ticket call) { return assignments_.is_settled(call); };
    if (!std::ranges::all_of(doubt.roll_calls, answered)) return false;
    out_.note("{}", doubt.cause);
    roster_.note_link_loss(doubt.from, doubt.to, !doubt.was_up, doubt.cause, out_.now);
    reviewed_.cut.insert(std::minmax(doubt.from, doubt.to));
    has_news_ = true;
    return true;
  });
}

void Recovery::advance() {
  while (const auto late = assignments_.overdue()) node_lost(late->first, late->second);
  settle_doubts();
  if (outage_ && !is_routed() && !handover_ && doubts_.empty() && out_.now >= next_retry_)
    has_news_ |= roster_.mend_links();
  if (gathering_until_ && out_.now >= *gathering_until_) {
    gathering_until_.reset();
    has_news_ = true;
  }
  do {
    if (std::exchange(has_news_, false)) reconsider();
    if (handover_) advance_handover();
    if (!handover_ && doubts_.empty() && !has_news_) release_the_departed();
    if (!handover_ && is_routed() && !has_news_) tend_spares();
  } while (has_news_);
  prefill_.advance();
  if (outage_ && !is_routed() && !winding_down_) fail(scheduler_.cancel_all(), *outage_);
  forget_ended_requests();
}

void Recovery::fail(const std::vector<RequestId>& requests, const std::string& why) {
  for (const RequestId request : requests) out_.actions.emplace_back(Failed{request, why});
}

void Recovery::stop_if_broken() {
  if (!prefill_.is_intact()) prefill_.stop();
  if (assignments_.is_intact(chain_)) return;
  prefill_.stop();
  // Members may be at different steps, and one may be waiting for a step that another drops.
  for (const Ticket group : chain_.groups) assignments_.disconnect(group);
  chain_ = {};
  handover_.reset();
  stopped_at_ = out_.now;
  const Scheduler::Abandoned abandoned = scheduler_.abandon_steps();
  for (const Stage& stage : plan_.stages) {
    if (roster_[stage.node].present && !abandoned.steps.empty())
      out_.send(stage.node, Skip{abandoned.steps});
  }
  const std::string last = doubts_.empty() ? roster_.troubles() : doubts_.back().cause;
  fail(abandoned.dropped, "a stage failed each time that it ran this request; " + last);
}

std::optional<Plan> Recovery::relief(Availability available) const {
  for (const std::size_t node : remeasured_) available.usable[node] = false;
  Plan from = plan_;
  std::ranges::sort(from.standbys, {}, [&](const Standby& one) {
    return std::pair(!assignments_.is_loaded(plan_, one.stage), one.stage.node);
  });
  std::optional<Plan> plan = relieved(std::move(from), available);
  if (plan && succession_) succession_->total_up(*plan);
  return plan;
}

// Traffic comes first: a node that is on its way out serves on, and is drained afterwards.
std::optional<Plan> Recovery::relief_without_loading() const {
  for (const Standing standing : {Standing::sound, Standing::departing}) {
    Availability loaded = available(standing);
    const auto check = [&](const Stage& stage) {
      if (!assignments_.is_loaded(plan_, stage)) loaded.usable[stage.node] = false;
    };
    std::ranges::for_each(plan_.stages, check);
    std::ranges::for_each(plan_.standbys, check, &Standby::stage);
    if (auto plan = relief(std::move(loaded))) return plan;
  }
  return std::nullopt;
}

std::variant<Plan, NoFit> Recovery::successor() const {
  for (const Standing standing : {Standing::sound, Standing::staying}) {
    if (auto plan = relief(available(standing))) return std::move(*plan);
  }
  if (!succession_) return NoFit{.message = "no standby can take over"};
  return succession_->replan(plan_, available(Standing::staying));
}

void Recovery::reconsider() {
  spares_need_tending_ = true;
  stop_if_broken();
  if (handover_ && !assignments_.is_intact(handover_->chain())) handover_.reset();
  if (handover_ || !doubts_.empty()) return;
  if (auto ready = is_routed() ? std::nullopt : relief_without_loading())
    return hand_over_to(std::move(*ready));
  if (std::exchange(winding_down_, false) || is_routed()) outage_.reset();
  if (is_routed() && available(Standing::staying).carries(plan_)) return;

  if (outage_ && gathering_until_ && !relief(available(Standing::staying))) return;
  auto outcome = successor();
  if (auto* plan = std::get_if<Plan>(&outcome)) return hand_over_to(std::move(*plan));
  keep_the_departing(std::get<NoFit>(outcome));
  if (!has_news_) refuse_requests(std::get<NoFit>(outcome));
}

// A retirement that has become impossible is called off.
void Recovery::keep_the_departing(const NoFit& no_fit) {
  for (std::size_t node = 0; node < roster_.size(); ++node) {
    if (!roster_[node].retired || !roster_[node].present) continue;
    set_retired(node, false);
    reinstated_.emplace_back(node, no_fit.message);
  }
}

void Recovery::refuse_requests(const NoFit& no_fit) {
  std::string troubles = roster_.troubles();
  for (const Stage& stage : plan_.stages) {
    if (!roster_[stage.node].leaving) continue;
    troubles.insert(0, fmt::format("{}: the worker is stopping{}", name(stage.node),
                                   troubles.empty() ? "" : "; "));
  }
  const std::string why = fmt::format("{}; {}", troubles, no_fit.message);
  if (outage_ != why) out_.note("cannot serve: {}", no_fit.message);
  outage_ = why;
  winding_down_ = is_routed();
  next_retry_ = out_.in(retry_interval);
}

void Recovery::hand_over_to(Plan plan) {
  prefill_.stop();
  handover_.emplace(out_, assignments_, scheduler_, succession_, std::move(plan), chain_);
  standbys_.load_idle(handover_->target(), available(Standing::staying));
}

void Recovery::advance_handover() {
  handover_->advance();
  if (handover_->has_stopped_traffic() && is_routed()) {
    chain_ = {};
    stopped_at_ = out_.now;
  }
  if (!handover_->is_done()) return;
  plan_ = handover_->target();
  chain_ = handover_->chain();
  prefill_.return_all_errands();
  const std::uint64_t recomputed = scheduler_.counts().recomputed_tokens;
  scheduler_.resume(batched(workload_, plan_.decode_batch), plan_.world_size(), plan_.link_seconds,
                    std::bind_front(&Holdings::held, &handover_->holdings()));
  staffed_from_ = {};
  handover_.reset();
  if (std::exchange(has_started_, true)) {
    out_.note("running on {} after a pause of {}, with {} tokens to compute again",
              route_summary(plan_.stages), format_duration(out_.now - stopped_at_),
              scheduler_.counts().recomputed_tokens - recomputed);
  }
  has_news_ = true;
}

void Recovery::release_the_departed() {
  for (std::size_t node = 0; node < roster_.size(); ++node) {
    Roster::Member& member = roster_[node];
    if (!member.present || (!member.leaving && !member.retired)) continue;
    const bool is_needed = is_routed() && stage_of(plan_, node) != nullptr;
    if (is_needed && !(winding_down_ && scheduler_.idle())) continue;
    out_.send(node, Release{});
    if (member.retired) {
      out_.note("{} is retired", name(node));
      remove(node, std::nullopt);
    } else {
      node_lost(node, "the worker has stopped");
    }
  }
}

void Recovery::tend_spares() {
  if (out_.now >= next_review_) {
    next_review_ = out_.in(review_interval);
    spares_need_tending_ |=
        standbys_.has_feeds_to_mend() || available_for_prefill() != staffed_from_;
    look_for_gain();
  }
  if (handover_) return advance_handover();
  if (!std::exchange(spares_need_tending_, false)) return;
  for (const std::size_t node : std::exchange(remeasured_, {}))
    std::erase_if(plan_.standbys, [&](const Standby& one) { return one.stage.node == node; });
  tend_prefill();
  const Availability staying = available(Standing::staying);
  for (std::size_t node = 0; succession_ && node < roster_.size(); ++node) {
    const bool is_idle = stage_of(plan_, node) == nullptr && standby_of(plan_, node) == nullptr;
    if (is_idle && staying.usable[node] && roster_[node].latecomer &&
        !succession_->prefills(node) && succession_->seat(plan_, node, staying)) {
      out_.note("{} stands by for {}", name(node), plan_.standbys.back().backs.text());
    }
  }
  std::set<Ticket> wanted = standbys_.tend(plan_, chain_, staying);
  wanted.insert_range(chain_.blocks);
  for (const auto& links : {chain_.links(), prefill_.links()}) wanted.insert_range(links);
  for (const Stage& stage : plan_.prefill.stages)
    wanted.insert(assignments_.find_block(plan_, stage));
  assignments_.keep_only(wanted);
}

// A pool that works is not disturbed for a node that has yet to prove itself.
Availability Recovery::available_for_prefill() const {
  Availability sound = available(Standing::sound);
  if (!sound.carries_prefill(plan_)) return sound;
  Availability trusted = available(Standing::trusted);
  for (const Stage& stage : plan_.prefill.stages) trusted.usable[stage.node] = true;
  return trusted;
}

void Recovery::tend_prefill() {
  if (!doubts_.empty()) return;
  const Availability now = available_for_prefill();
  const bool is_news = std::exchange(staffed_from_, now) != now;
  const bool had_pool = !plan_.prefill.stages.empty();
  if (is_news && succession_ && succession_->staff_prefill(plan_, now)) {
    prefill_.stop();
    if (!plan_.prefill.stages.empty())
      out_.note("prefill moves to {}", route_summary(plan_.prefill.stages));
    if (had_pool && plan_.prefill.stages.empty()) out_.note("the decode pool does prefill too");
  }
  if (!now.carries_prefill(plan_)) return prefill_.stop();
  if (!prefill_.is_started()) prefill_.start(plan_, chain_);
}

// The planner is asked only when a node or link has come out of its probation.
void Recovery::look_for_gain() {
  if (!succession_ || winding_down_ || !doubts_.empty()) return;
  roster_.mend_links_past_probation(out_.now);
  Availability trusted = available(Standing::trusted);
  if (!has_gained(trusted, std::exchange(reviewed_, trusted))) return;
  for (const Stage& stage : plan_.stages) trusted.usable[stage.node] = true;
  if (auto better = succession_->improvement(plan_, trusted)) {
    out_.note("moving to a better plan");
    hand_over_to(std::move(*better));
  }
}

void Recovery::forget_ended_requests() {
  const Forget forget{scheduler_.take_freed_slots()};
  for (std::size_t node = 0; !forget.slots.empty() && node < roster_.size(); ++node) {
    if (roster_[node].present && (!is_routed() || assignments_.is_loading(node)))
      out_.send(node, forget);
  }
}

std::optional<NoFit> Recovery::objection_to_losing(std::size_t node) {
  const bool was_retired = std::exchange(roster_[node].retired, true);
  auto outcome = successor();
  roster_[node].retired = was_retired;
  auto* no_fit = std::get_if<NoFit>(&outcome);
  return no_fit != nullptr ? std::optional(std::move(*no_fit)) : std::nullopt;
}

void Recovery::set_retired(std::size_t node, bool retired) {
  roster_[node].retired = retired;
  if (!roster_[node].present) {
    remove(node, Seconds(0));
  } else if (!retired) {
    if (is_routed()) handover_.reset();
    roster_[node].latecomer = true;
    reviewed_.usable[node] = false;
  }
  has_news_ = true;
}

std::vector<std::pair<std::size_t, std::string>> Recovery::take_reinstated() {
  return std::exchange(reinstated_, {});
}

bool Recovery::has_spares_loading() const {
  if (prefill_.is_started() && !prefill_.is_ready()) return true;
  return std::ranges::any_of(plan_.standbys, [&](const Standby& standby) {
    return roster_[standby.stage.node].present && !assignments_.is_loaded(plan_, standby.stage);
  });
}

std::string_view Recovery::activity() const {
  if (handover_) return handover_->activity();
  return doubts_.empty() ? "" : "checking a lost link";
}

}  // namespace baton
