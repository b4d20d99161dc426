#include "runtime/pipeline/prefill_pipeline.hpp"

#include <algorithm>

namespace baton {
namespace {

// The least that computes at full speed. Larger ones would reach the decoding stages in bursts.
constexpr int chunk_tokens = 128;

}  // namespace

void PrefillPipeline::start(const Plan& plan, const Chain& decoding) {
  state_ = State::loading;
  pool_ = plan.prefill;
  decoders_ = assignments_.sources_of(decoding);
  chain_ = assignments_.link_up(pool_.stages);
  std::ranges::transform(pool_.stages, chain_.blocks.begin(),
                         [&](const Stage& stage) { return assignments_.load(plan, stage); });
  const std::vector<Assignments::Source> sources = assignments_.sources_of(chain_);
  for (const Ticket block : decoding.blocks) {
    for (Assignments::Link& feed : assignments_.feeds_to(block, sources)) {
      feed.fills_running = true;
      feeds_.emplace(assignments_.connect(feed), feed);
    }
  }
  awaited_ = links();
  awaited_.append_range(chain_.blocks);
}

void PrefillPipeline::stop() {
  for (const Ticket link : links()) assignments_.disconnect(link);
  state_ = State::stopped;
  pool_ = {};
  chain_ = {};
  feeds_.clear();
  flights_.clear();
  scheduler_.use_prefill_pool(std::nullopt);
  for (Errand& errand : errands_) {
    if (errand.phase != Errand::Phase::asking) ask(errand);
  }
}

void PrefillPipeline::return_all_errands() {
  for (const Errand& errand : std::exchange(errands_, {})) scheduler_.end_errand(errand.slot, 0);
}

std::vector<Ticket> PrefillPipeline::links() const {
  std::vector<Ticket> all = chain_.links();
  for (const auto& [ticket, feed] : feeds_) all.push_back(ticket);
  return all;
}

bool PrefillPipeline::is_intact() const {
  const auto is_there = [&](const auto& feed) { return assignments_.link(feed.first) != nullptr; };
  return assignments_.is_intact(chain_) && std::ranges::all_of(feeds_, is_there);
}

bool PrefillPipeline::are_settled(const std::vector<Ticket>& tickets) const {
  return std::ranges::all_of(tickets, [&](Ticket one) { return assignments_.is_settled(one); });
}

// Until its first step is through, a stage's slot may still hold an earlier prompt.
void PrefillPipeline::take(std::size_t node, const StepResult& result) {
  if (flights_.empty() || flights_.front().step != result.id || !is_intact() ||
      node != crews_of(pool_.stages).back().front().node)
    return;
  Errand& errand = *std::ranges::find(errands_, flights_.front().slot, &Errand::slot);
  flights_.pop_front();
  if (std::exchange(errand.is_fed, true)) return;
  for (const auto& [ticket, feed] : feeds_)
    assignments_.move_cache(feed, MoveCache::Mode::push_behind, {errand.slot});
}

void PrefillPipeline::take(std::size_t node, const Holding& holding) {
  for (Errand& errand : errands_) errand.holdings.take(node, holding);
}

bool PrefillPipeline::has_more_to_send(const Errand& errand) const {
  return errand.phase == Errand::Phase::computing && errand.sent < std::ssize(errand.tokens) &&
         scheduler_.awaits_errand(errand.slot);
}

// Steps go in turn to the oldest prompt and to the one with least left, as the scheduler's do.
void PrefillPipeline::send_steps() {
  const auto left = [](const Errand& one) {
    return static_cast<int>(one.tokens.size()) - one.sent;
  };
  while (std::ssize(flights_) <= pool_.stages.front().rank + 1) {
    Errand* next = nullptr;
    for (Errand& errand : errands_) {
      if (!has_more_to_send(errand)) continue;
      if (next == nullptr || (next_step_ % 2 == 0 && left(errand) < left(*next))) next = &errand;
    }
    if (next == nullptr) return;
    const int count = std::min({left(*next), chunk_tokens, scheduler_.workload().micro_batch});
    const auto first = next->tokens.begin() + next->sent;
    out_.send(
        pool_.stages.front().node,
        Step{next_step_, {{{next->slot, next->sent, count}}, {first, first + count}}, {Draw{}}});
    flights_.push_back({next_step_++, next->slot});
    next->sent += count;
  }
}

// Each answer also shows that its stage has seen the end of the feeds, so the slot is safe to use.
void PrefillPipeline::ask(Errand& errand) {
  errand.phase = Errand::Phase::asking;
  errand.awaited.clear();
  for (const auto& [block, stage] : decoders_) {
    const bool is_there = assignments_.block(block) != nullptr;
    const Ticket ticket =
        is_there ? assignments_.expect_answer(stage.node, "report its cache") : no_ticket;
    if (is_there) out_.send(stage.node, AskHolding{ticket, block, errand.slot});
    errand.holdings.expect(stage.node, ticket);
    errand.awaited.push_back(ticket);
  }
}

// True once it has ended.
bool PrefillPipeline::advance(Errand& errand) {
  using enum Errand::Phase;
  if (errand.phase == computing) {
    if (has_more_to_send(errand) || std::ranges::contains(flights_, errand.slot, &Flight::slot))
      return false;
    errand.phase = moving;
    for (const auto& [ticket, feed] : feeds_) {
      if (errand.is_fed)
        errand.awaited.push_back(
            assignments_.move_cache(feed, MoveCache::Mode::push_and_end, {errand.slot}));
    }
  }
  if (errand.phase == moving && are_settled(errand.awaited)) ask(errand);
  if (errand.phase != asking || !are_settled(errand.awaited)) return false;
  scheduler_.end_errand(errand.slot, errand.holdings.held(errand.slot, errand.tokens));
  return true;
}

void PrefillPipeline::advance() {
  if (state_ == State::loading && are_settled(awaited_)) {
    state_ = State::routing;
    awaited_ = assignments_.activate(pool_.stages, chain_, true);
  }
  if (state_ == State::routing && are_settled(awaited_)) {
    state_ = State::ready;
    scheduler_.use_prefill_pool(pool_.least_tokens);
  }
  for (auto errand = errands_.begin(); errand != errands_.end();)
    errand = advance(*errand) ? errands_.erase(errand) : errand + 1;
  if (!is_ready()) return;
  while (auto errand = scheduler_.next_errand()) errands_.push_back({std::move(*errand)});
  send_steps();
}

}  // namespace baton
