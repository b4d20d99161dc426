#include "runtime/pipeline/stage_host.hpp"

#include <algorithm>

#include "runtime/rpc/driven_block.hpp"

namespace baton {

StageHost::StageHost(StageIo& io, StageMeter& meter) : io_(io), meter_(meter) {}

void StageHost::report(const Message& message) {
  if (owner_) io_.tell(*owner_, message, epoch_);
}

void StageHost::send(Ticket link, const Message& message) {
  const auto found = links_.find(link);
  if (found == links_.end()) return;  // its loss has been reported
  found->second.up ? io_.send(link, message, epoch_) : found->second.unsent.push_back(message);
}

StageRunner* StageHost::find(Ticket block) {
  const auto found =
      std::ranges::find(blocks_, block, [](const Block& one) { return one.order.ticket; });
  return block != no_ticket && found != blocks_.end() && found->runner ? &*found->runner : nullptr;
}

StageIo::Blocks StageHost::remove_blocks(const auto& condition) {
  StageIo::Blocks removed;
  blocks_.remove_if([&](Block& block) {
    if (!condition(block)) return false;
    if (route_ && route_->block == block.order.ticket) route_.reset();
    block.runner ? removed.push_back(std::move(*block.runner).take_block())
                 : io_.cancel_load(block.job);
    return true;
  });
  return removed;
}

void StageHost::free_blocks() {
  if (blocks_.empty()) return;
  io_.log("released its layers");
  io_.free(remove_blocks([](const Block&) { return true; }));
  show();
}

void StageHost::show() {
  const auto serving = std::ranges::find_if(
      blocks_, [&](const Block& block) { return route_ && route_->block == block.order.ticket; });
  if (blocks_.empty()) return meter_.show_idle();
  const Block& block = serving != blocks_.end() ? *serving : blocks_.front();
  using State = StageStatus::State;
  const State at_rest = block.order.ticket != no_ticket ? State::standby : State::unclaimed;
  const State at_work = route_ && route_->prefills ? State::prefilling : State::running;
  const State state = serving != blocks_.end() ? at_work : at_rest;
  meter_.show(block.runner ? state : State::loading, block.order, route_.value_or(Activate{}),
              block.runner ? block.runner->ledger().total_tokens() : 0);
  if (block.runner) meter_.note_paging(block.runner->paging());
}

// Every event ends here, so caches move only after a step's own output has left.
void StageHost::guarded(const std::function<void()>& work) {
  meter_.begin_work();
  try {
    work();
    if (exchange_) exchange_->pump();
  } catch (const std::exception&) {
    fail(current_failure());
  }
  meter_.end_work();
  show();
}

// A block that has thrown may be in any state, so none is kept.
void StageHost::fail(const Failure& failure) {
  io_.log(failure.message);
  report(failure);
  end_claim();
  free_blocks();
}

void StageHost::claim(ClientId client, const Claim& claim) {
  if (owner_ != client && (leaving_ || (owner_ && claim.coordinator != coordinator_))) {
    const char* why = leaving_ ? "the worker is stopping" : "busy with another coordinator";
    return io_.tell(client, Failure{Failure::Cause::busy, why}, 0);
  }
  if (owner_ != client) {
    end_claim();
    if (!io_.adopt(client, claim)) free_blocks();
    owner_ = client;
    coordinator_ = claim.coordinator;
    exchange_.emplace(CacheExchange::Hooks{
        std::bind_front(&StageHost::find, this), std::bind_front(&StageHost::send, this),
        [this](Ticket move) { report(Done{move}); },
        [this](Ticket link) { return io_.partners(link).device; }});
  }
  report(Claimed{});
}

// The weights stay, for the next coordinator; the requests' tokens do not.
void StageHost::end_claim() {
  if (owner_) io_.dismiss(*std::exchange(owner_, std::nullopt));
  for (const auto& [link, state] : std::exchange(links_, {})) io_.close_link(link);
  exchange_.reset();
  route_.reset();
  skipped_steps_.clear();
  // An RPC server takes one client at a time, and the next coordinator will want to probe it.
  io_.free(
      remove_blocks([](const Block& block) { return !rpc_devices_of(block.order.block).empty(); }));
  for (Block& block : blocks_) {
    block.order.ticket = no_ticket;
    if (block.runner) block.runner.emplace(std::move(*block.runner).take_block(), block.order);
  }
  if (leaving_) io_.leave();
}

void StageHost::on_client_lost(ClientId client) {
  if (owner_ == client) guarded([&] { end_claim(); });
}

void StageHost::drain() {
  if (std::exchange(leaving_, true)) return;
  owner_ ? report(Leaving{}) : io_.leave();
}

void StageHost::on_order(ClientId client, const Frame& frame) {
  Message message;
  try {
    message = decode(frame);
    if (owner_ != client && !std::holds_alternative<Claim>(message))
      throw Error("an order came without a claim");
  } catch (const Error&) {
    io_.tell(client, current_failure(), 0);
    return owner_ == client ? on_client_lost(client) : io_.dismiss(client);
  }
  const auto dispatch = [&]<typename Order>(Order& order) {
    if constexpr (std::same_as<Order, Claim>) {
      claim(client, order);
    } else if constexpr (std::same_as<Order, Step>) {
      run(std::move(order), frame.epoch, no_ticket);
    } else if constexpr (std::same_as<Order, Activate>) {
      route(order, frame.epoch);
    } else if constexpr (is_order<Order>) {
      obey(order);
    } else {
      throw Error("message {} came out of turn", frame.kind);
    }
  };
  guarded([&] { std::visit(dispatch, message); });
}

void StageHost::obey(const Load& order) {
  exchange_->set_spare_bytes(order.spare_bytes);
  const auto stays = [&](const Block& block) {
    return order.beside != no_ticket && block.order.ticket == order.beside;
  };
  for (const Block& block : blocks_) {
    if (!stays(block)) exchange_->park(block.order.ticket, order.park);
  }
  const auto left = std::ranges::find_if(blocks_, [&](const Block& block) {
    return block.order.ticket == no_ticket && block.order.block == order.block;
  });
  Block& wanted = left != blocks_.end() ? *left : blocks_.emplace_back(Block{.job = ++jobs_});
  const bool is_new = wanted.order.block.layers.empty();
  auto replaced =
      remove_blocks([&](const Block& block) { return &block != &wanted && !stays(block); });
  wanted.order = order;
  if (is_new) return io_.load(wanted.job, order.block, std::move(replaced));
  io_.free(std::move(replaced));
  if (!wanted.runner) return;
  wanted.runner.emplace(std::move(*wanted.runner).take_block(), order);
  io_.log(fmt::format("kept layers {}", order.block.layers.text()));
  report(Done{order.ticket});
}

void StageHost::on_loaded(std::uint64_t job, std::unique_ptr<BlockRunner> block) {
  const auto wanted = std::ranges::find(blocks_, job, &Block::job);
  if (wanted == blocks_.end()) return;
  guarded([&] {
    wanted->runner.emplace(std::move(block), wanted->order);
    const Ticket ticket = wanted->order.ticket;
    if (ticket == no_ticket) return;
    for (const Ticket link : exchange_->fill(ticket)) on_link_lost(link, "its cache had a gap");
    report(Done{ticket});
  });
}

void StageHost::on_load_failed(std::uint64_t job, const Failure& failure) {
  const auto wanted = std::ranges::find(blocks_, job, &Block::job);
  if (wanted == blocks_.end()) return;
  const Ticket ticket = wanted->order.ticket;
  if (ticket != no_ticket && wanted->order.beside == no_ticket) return fail(failure);
  io_.log(failure.message);
  if (ticket != no_ticket) report(Failure{failure.cause, failure.message, ticket});
  blocks_.erase(wanted);
  show();
}

void StageHost::obey(const Unload& order) {
  io_.free(remove_blocks([&](const Block& block) { return block.order.ticket == order.block; }));
  exchange_->store().take_spilled(order.block);
}

void StageHost::obey(const Connect& order) {
  if (links_.emplace(order.link, PeerLink{order}).second) io_.open_link(order);
}

void StageHost::obey(const Disconnect& order) {
  if (links_.erase(order.link) > 0) io_.close_link(order.link);
  exchange_->close(order.link);
}

void StageHost::obey(const MoveCache& order) {
  if (links_.contains(order.link)) exchange_->order(order);
}

void StageHost::obey(const Forget& order) {
  for (const int slot : order.slots) exchange_->store().forget(slot);
}

void StageHost::obey(const StandBy& order) {
  if (route_ && route_->block == order.block) route_.reset();
}

void StageHost::obey(const Skip& order) { skipped_steps_.insert_range(order.steps); }

void StageHost::obey(const RollCall& order) { report(Done{order.ticket}); }

void StageHost::obey(const Release& /*order*/) {
  end_claim();
  free_blocks();
}

void StageHost::report_holding(const StageRunner& block, int slot, Ticket asked_by) {
  Holding holding = block.holding(slot);
  holding.route = asked_by;
  if (!holding.tokens.empty()) report(std::move(holding));
}

void StageHost::obey(const AskHolding& order) {
  const StageRunner* block = find(order.block);
  if (block != nullptr && order.slot < block->spec().workload.streams)
    report_holding(*block, order.slot, order.ticket);
  report(Done{order.ticket});
}

void StageHost::route(const Activate& order, std::uint32_t epoch) {
  const StageRunner* block = find(order.block);
  const auto suits = [&](const BlockSpec& spec) {
    return (spec.share.leads() && !samples(spec.role)) == (order.next != no_ticket) &&
           spec.share.is_whole() == (order.group == no_ticket);
  };
  if (block == nullptr || !suits(block->spec()))
    throw Error("was given a route that suits no block of its own");
  route_ = order;
  epoch_ = epoch;
  exchange_->store().clear();
  for (int slot = 0; slot < block->spec().workload.streams; ++slot)
    report_holding(*block, slot, order.ticket);
  report(Done{order.ticket});
}

// A group's leader decides what is skipped, and passes each step to the others before it runs it.
void StageHost::run(Step step, std::uint32_t epoch, Ticket via) {
  StageRunner* block = route_ && epoch == epoch_ ? find(route_->block) : nullptr;
  const bool leads = block != nullptr && block->spec().share.leads();
  if (block == nullptr || (!leads && via != route_->group)) {
    const bool is_awaited = via != no_ticket && links_.at(via).order.end == Connect::End::joins;
    return is_awaited ? on_link_lost(via, "sent a step out of turn") : void();
  }
  const Ticket group = route_->group;
  if (group != no_ticket && !links_.contains(group)) return;  // its loss has been reported
  step.skipped |= leads && skipped_steps_.contains(step.id);
  skipped_steps_.erase(skipped_steps_.begin(), skipped_steps_.upper_bound(step.id));
  for (const PrefixCopy& copy : step.copies) exchange_->note_change(route_->block, copy.to, 0);
  for (const Run& run : step.batch.runs)
    exchange_->note_change(route_->block, run.slot, std::max(0, run.position));

  const StageMeter::Timer timer(meter_, step);
  if (leads && group != no_ticket) send(group, step);
  const auto emit = [&](const Message& message) {
    route_->next != no_ticket ? send(route_->next, message) : report(message);
  };
  try {
    block->run(std::move(step), emit, io_.partners(group));
  } catch (const LinkError& error) {
    if (group == no_ticket) throw;
    on_link_lost(group, error.cause(), error.peer());
  }
}

void StageHost::on_link_up(Ticket link) {
  const auto found = links_.find(link);
  if (found == links_.end()) return;
  guarded([&] {
    found->second.up = true;
    for (const Message& message : std::exchange(found->second.unsent, {})) send(link, message);
    report(Done{link});
  });
}

void StageHost::on_link_lost(Ticket link, std::string_view cause, std::string_view peer) {
  if (!links_.contains(link)) return;
  obey(Disconnect{link});
  report(LinkLost{link, std::string(cause), std::string(peer)});
}

void StageHost::take_from_peer(Ticket link, Message message) {
  if (auto* piece = std::get_if<CachePiece>(&message)) {
    if (route_ && route_->block == piece->block && !links_.at(link).order.fills_running)
      throw Error("sent cache to a running stage");
    exchange_->receive(link, std::move(*piece));
  } else if (const auto* fence = std::get_if<CacheFence>(&message)) {
    exchange_->receive(link, *fence);
  } else if (const auto* pull = std::get_if<MoveCache>(&message); pull && pull->link == link) {
    exchange_->serve_pull(*pull);
  } else {
    throw Error("spoke out of turn");
  }
}

// What is wrong with a peer's frame costs that link alone.
void StageHost::on_link_frame(Ticket link, const Frame& frame) {
  if (!links_.contains(link)) return;
  guarded([&] {
    Message message;
    try {
      message = decode(frame);
      if (!std::holds_alternative<Step>(message)) return take_from_peer(link, std::move(message));
    } catch (const DeviceLost&) {
      throw;
    } catch (const Error& error) {
      return on_link_lost(link, error.what());
    }
    run(std::get<Step>(std::move(message)), frame.epoch, link);
  });
}

}  // namespace baton
