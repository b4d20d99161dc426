#include "runtime/pipeline/handover.hpp"

#include <algorithm>

namespace baton {
namespace {

constexpr int most_copies = 3;

}  // namespace

Handover::Handover(Outbox& out, Assignments& assignments, Scheduler& scheduler,
                   const std::optional<Succession>& succession, Plan target, const Chain& running)
    : out_(out),
      assignments_(assignments),
      scheduler_(scheduler),
      succession_(succession),
      target_(std::move(target)),
      sources_(assignments.sources_of(running)),
      // No node gives up a block until it is known that the new chain can be linked.
      chain_(assignments.link_up(target_.stages)),
      loads_late_(target_.stages.size()),
      awaited_(chain_.links()) {}

bool Handover::has_lost_a_copy() const {
  return std::ranges::any_of(
      cache_links_, [&](const auto& link) { return assignments_.find_link(link) == no_ticket; });
}

void Handover::advance() {
  const auto is_settled = [&](Ticket ticket) { return assignments_.is_settled(ticket); };
  while (!is_done() && std::ranges::all_of(awaited_, is_settled)) {
    if (phase_ == Phase::pause && scheduler_.has_steps_in_flight()) return;
    awaited_.clear();
    const bool copies_again = phase_ == Phase::copy && has_lost_a_copy() && ++copies_ < most_copies;
    begin(copies_again ? phase_ : static_cast<Phase>(static_cast<int>(phase_) + 1));
  }
}

void Handover::begin(Phase phase) {
  phase_ = phase;
  if (phase == Phase::load) load_what_fits();
  if (phase == Phase::copy || phase == Phase::flush) move_caches(MoveCache::Mode::push_and_wait);
  if (phase == Phase::reload) load_the_rest();
  if (phase == Phase::pull) move_caches(MoveCache::Mode::pull);
  if (phase == Phase::route) route();
}

std::string_view Handover::activity() const {
  switch (phase_) {
    case Phase::link:
      return "linking the stages";
    case Phase::load:
    case Phase::reload:
      return "loading layers";
    case Phase::copy:
    case Phase::pull:
      return "moving caches";
    default:
      return "switching traffic";
  }
}

void Handover::load_what_fits() {
  for (std::size_t i = 0; i < target_.stages.size(); ++i) {
    const Stage& stage = target_.stages[i];
    const auto own = std::ranges::find(
        sources_, stage.node, [](const Assignments::Source& one) { return one.stage.node; });
    const bool runs_another =
        own != sources_.end() && assignments_.find_block(target_, stage) == no_ticket;
    loads_late_[i] = runs_another && !(succession_ && assignments_.may_load_beside(stage.node) &&
                                       succession_->fits_beside(own->stage, stage));
    if (loads_late_[i]) continue;
    chain_.blocks[i] = assignments_.load(target_, stage, runs_another ? own->block : no_ticket);
    awaited_.push_back(chain_.blocks[i]);
  }
}

void Handover::load_the_rest() {
  for (std::size_t i = 0; i < target_.stages.size(); ++i) {
    if (!loads_late_[i]) continue;
    chain_.blocks[i] =
        assignments_.load(target_, target_.stages[i], no_ticket, scheduler_.running_slots());
    awaited_.push_back(chain_.blocks[i]);
  }
}

// Blocks that are loaded early are pushed to. The others pull, and only for running requests, as
// traffic waits meanwhile.
void Handover::move_caches(MoveCache::Mode mode) {
  const bool pulls = mode == MoveCache::Mode::pull;
  cache_links_.clear();
  for (std::size_t i = 0; i < target_.stages.size(); ++i) {
    if (loads_late_[i] != pulls) continue;
    for (const Assignments::Link& link : assignments_.feeds_to(chain_.blocks[i], sources_)) {
      if (pulls ? !assignments_.has_blocks(link.nodes.front())
                : assignments_.block(link.source) == nullptr)
        continue;
      // Traffic does not wait for a copy to start all over.
      if (phase_ == Phase::flush && assignments_.find_link(link) == no_ticket) continue;
      cache_links_.push_back(link);
      awaited_.push_back(assignments_.move_cache(
          link, mode, pulls ? scheduler_.running_slots() : assignments_.all_slots()));
    }
  }
}

void Handover::route() {
  ++out_.epoch;
  awaited_ = assignments_.activate(target_.stages, chain_);
  for (std::size_t i = 0; i < awaited_.size(); ++i)
    holdings_.expect(target_.stages[i].node, awaited_[i]);
}

}  // namespace baton
