#include "runtime/pipeline/standbys.hpp"

#include <algorithm>

namespace baton {
namespace {

constexpr Seconds feed_retry_delay{1};

}  // namespace

void Standbys::load_idle(const Plan& plan, const Availability& available) {
  const auto load = [&](const Stage& stage) {
    if (available.usable[stage.node] && !assignments_.has_blocks(stage.node))
      assignments_.load(plan, stage);
  };
  std::ranges::for_each(plan.standbys, load, &Standby::stage);
  std::ranges::for_each(plan.prefill.stages, load);
}

std::set<Ticket> Standbys::tend(const Plan& plan, const Chain& chain,
                                const Availability& available) {
  std::erase_if(lost_feeds_, [&](const auto& lost) {
    return assignments_.is_settled(lost.first) && out_.now >= lost.second;
  });
  std::set<Ticket> held;
  for (const Standby& standby : plan.standbys) {
    if (!available.usable[standby.stage.node]) continue;
    const Ticket block = assignments_.load(plan, standby.stage);
    held.insert(block);
    if (lost_feeds_.contains(block)) continue;
    const auto backed = std::ranges::find(plan.stages, standby.backs, &Stage::address);
    const Assignments::Source source{chain.blocks[backed - plan.stages.begin()], *backed};
    const Assignments::Link feed = assignments_.feeds_to(block, {&source, 1}).front();
    if (assignments_.find_link(feed) == no_ticket)
      assignments_.move_cache(feed, MoveCache::Mode::push_behind, assignments_.all_slots());
    held.insert(assignments_.find_link(feed));
  }
  return held;
}

void Standbys::note_lost_feed(Ticket block) { lost_feeds_[block] = out_.in(feed_retry_delay); }

}  // namespace baton
