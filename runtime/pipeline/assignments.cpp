#include "runtime/pipeline/assignments.hpp"

#include <algorithm>
#include <numeric>

#include "planner/objective.hpp"
#include "transport/can_call.hpp"

namespace baton {
namespace {

// A dead worker is noticed within the failure timeout. These bound one that lives but is stuck.
constexpr Seconds least_time_allowed{600};
constexpr double slowest_bytes_per_second = 5e6;

Seconds time_allowed_for(Bytes bytes) {
  return least_time_allowed + Seconds(static_cast<double>(bytes) / slowest_bytes_per_second);
}

template <typename T>
const T* find_in(const std::map<Ticket, T>& all, Ticket ticket) {
  const auto found = all.find(ticket);
  return found != all.end() ? &found->second : nullptr;
}

}  // namespace

const Assignments::Block* Assignments::block(Ticket ticket) const {
  return find_in(blocks_, ticket);
}

const Assignments::Link* Assignments::link(Ticket ticket) const { return find_in(links_, ticket); }

bool Assignments::is_intact(const Chain& chain) const {
  const auto has_block = [&](Ticket one) { return one == no_ticket || blocks_.contains(one); };
  const auto has_link = [&](Ticket one) { return links_.contains(one); };
  return std::ranges::all_of(chain.blocks, has_block) && std::ranges::all_of(chain.links, has_link);
}

BlockSpec Assignments::spec_for(const Plan& plan, const Stage& stage) const {
  BlockSpec spec{.layers = stage.layers,
                 .role = role_of_rank(stage.rank, static_cast<int>(plan.stages.size())),
                 .workload = batched(workload_, plan.decode_batch),
                 .threads = roster_[stage.node].threads,
                 .requantised_to = plan.requantised_to,
                 .experts_on_gpu = stage.experts_on_gpu,
                 .expert_cache_bytes = stage.expert_cache_bytes};
  spec.workload.decode_batch = 1;  // it is nothing to a block, so no reason for another
  for (const DeviceSpan& span : stage.devices) {
    spec.layer_devices.insert(spec.layer_devices.end(), span.layers.size(), span.device);
  }
  if (!stage.head_device.empty()) spec.head_device = stage.head_device;
  return spec;
}

Ticket Assignments::find_block(const Plan& plan, const Stage& stage) const {
  const BlockSpec spec = spec_for(plan, stage);
  for (const auto& [ticket, held] : blocks_) {
    if (held.stage.node == stage.node && held.spec == spec) return ticket;
  }
  return no_ticket;
}

bool Assignments::has_blocks(std::size_t node) const {
  return std::ranges::any_of(blocks_,
                             [&](const auto& held) { return held.second.stage.node == node; });
}

bool Assignments::is_loading(std::size_t node) const {
  return std::ranges::any_of(awaited_, [&](const auto& order) {
    return order.second.node == node && blocks_.contains(order.first);
  });
}

void Assignments::renew_loads(std::size_t node) {
  for (auto& [ticket, order] : awaited_) {
    if (order.node == node && blocks_.contains(ticket)) order.since = out_.now;
  }
}

void Assignments::disconnect_if(const auto& condition) {
  for (const auto& [ticket, one] : std::map(links_)) {
    if (condition(ticket, one)) disconnect(ticket);
  }
}

void Assignments::forget_blocks(const auto& condition) {
  for (const auto& [ticket, held] : std::map(blocks_)) {
    if (!condition(ticket, held)) continue;
    disconnect_if([gone = ticket](Ticket, const Link& one) {
      return one.source == gone || one.target == gone;
    });
    blocks_.erase(ticket);
    awaited_.erase(ticket);
  }
}

bool Assignments::is_loaded(const Plan& plan, const Stage& stage) const {
  const Ticket held = find_block(plan, stage);
  return held != no_ticket && is_settled(held);
}

void Assignments::note_failed_load(Ticket block) {
  forget_blocks([&](Ticket ticket, const Block& held) {
    if (ticket == block) cramped_.insert(held.stage.node);
    return ticket == block;
  });
}

Ticket Assignments::load(const Plan& plan, const Stage& stage, Ticket beside,
                         std::vector<int> park) {
  if (const Ticket held = find_block(plan, stage); held != no_ticket) return held;
  // While the new block loads, one that stays takes its memory, and so at first does one that goes.
  const auto in_ram = [](const Stage& one) { return one.resident_bytes - one.vram_bytes; };
  Bytes taken = in_ram(stage);
  for (const auto& [ticket, held] : blocks_) {
    if (held.stage.node != stage.node) continue;
    taken = ticket == beside ? taken + in_ram(held.stage) : std::max(taken, in_ram(held.stage));
  }
  const Bytes budget = stage.budget_bytes - stage.vram_budget_bytes;
  Load order{.ticket = ++last_ticket_,
             .block = spec_for(plan, stage),
             .precision = cluster_.nodes[stage.node].precision,
             .beside = beside,
             .park = std::move(park),
             .spare_bytes = budget - std::min(budget, taken),
             .planned_bytes = in_ram(stage),
             .predicted_step_seconds = stage.seconds};
  for (const GpuShare& gpu : stage.gpus) order.planned_gpu_bytes[gpu.device] = gpu.resident_bytes;

  forget_blocks([&](Ticket ticket, const Block& held) {
    return held.stage.node == stage.node && ticket != beside;
  });
  may_have_leftovers_.erase(stage.node);
  blocks_.emplace(last_ticket_, Block{stage, order.block});
  awaited_.emplace(last_ticket_,
                   Awaited{stage.node, "load", out_.now, time_allowed_for(stage.weight_bytes)});
  out_.send(stage.node, std::move(order));
  return last_ticket_;
}

Ticket Assignments::find_link(const Link& wanted) const {
  const auto ends = [](const Link& of) { return std::tie(of.from, of.to, of.source, of.target); };
  for (const auto& [ticket, one] : links_) {
    if (ends(one) == ends(wanted)) return ticket;
  }
  return no_ticket;
}

Ticket Assignments::connect(const Link& wanted) {
  if (const Ticket made = find_link(wanted); made != no_ticket) return made;
  const Ticket ticket = ++last_ticket_;
  links_.emplace(ticket, wanted);
  if (wanted.target != no_ticket) out_.send(wanted.to, StandBy{wanted.target});
  const auto order = [&](std::size_t node, Connect::End end, std::size_t peer) {
    out_.send(node, Connect{ticket, end, cluster_.nodes[peer].address});
    awaited_.emplace(ticket, Awaited{node, "connect", out_.now, least_time_allowed, ticket});
  };
  if (wanted.from == wanted.to) {
    order(wanted.from, Connect::End::both, wanted.to);
    return ticket;
  }
  auto [caller, called] = std::pair(wanted.from, wanted.to);
  if (!can_call(cluster_.nodes[caller].address, cluster_.nodes[called].address))
    std::swap(caller, called);
  order(called, Connect::End::answers, caller);
  order(caller, Connect::End::dials, called);
  return ticket;
}

std::vector<int> Assignments::all_slots() const {
  std::vector<int> slots(workload_.streams);
  std::iota(slots.begin(), slots.end(), 0);
  return slots;
}

Ticket Assignments::move_cache(const Link& over, MoveCache::Mode mode, LayerRange layers,
                               std::vector<int> slots) {
  const Ticket link = connect(over);
  const Ticket ticket = ++last_ticket_;
  const std::size_t node = mode == MoveCache::Mode::pull ? over.to : over.from;
  out_.send(node,
            MoveCache{ticket, mode, link, over.source, over.target, layers, std::move(slots)});
  if (mode != MoveCache::Mode::push_behind) {
    const Seconds allowed = time_allowed_for(blocks_.at(over.target).stage.cache_bytes);
    awaited_.emplace(ticket, Awaited{node, "move a cache", out_.now, allowed, link});
  }
  return ticket;
}

std::vector<Ticket> Assignments::await_feeds(const std::vector<Ticket>& sources) {
  std::vector<Ticket> pushes;
  for (const auto& [ticket, feed] : links_) {
    if (std::ranges::count(sources, feed.source) == 0 || !is_settled(feed.target)) continue;
    const LayerRange layers =
        blocks_.at(feed.source).stage.layers.overlap(blocks_.at(feed.target).stage.layers);
    pushes.push_back(move_cache(feed, MoveCache::Mode::push_and_wait, layers, all_slots()));
  }
  return pushes;
}

Ticket Assignments::expect_answer(std::size_t node, const char* doing) {
  awaited_.emplace(++last_ticket_, Awaited{node, doing, out_.now, least_time_allowed});
  return last_ticket_;
}

void Assignments::settle(std::size_t node, Ticket ticket) {
  std::erase_if(awaited_, [&](const auto& order) {
    return order.first == ticket && order.second.node == node;
  });
}

std::optional<std::pair<std::size_t, std::string>> Assignments::overdue() const {
  for (const auto& [ticket, order] : awaited_) {
    if (out_.now - order.since <= order.allowed) continue;
    return std::pair(order.node, fmt::format("did not {} within {}", order.doing,
                                             format_duration(order.allowed)));
  }
  return std::nullopt;
}

void Assignments::disconnect(Ticket ticket) {
  const auto gone = links_.extract(ticket);
  for (const std::size_t node : std::set{gone.mapped().from, gone.mapped().to}) {
    if (roster_[node].present) out_.send(node, Disconnect{ticket});
  }
  std::erase_if(awaited_, [&](const auto& order) { return order.second.link == ticket; });
}

void Assignments::remove_node(std::size_t node) {
  disconnect_if([&](Ticket, const Link& one) { return one.from == node || one.to == node; });
  forget_blocks([&](Ticket, const Block& held) { return held.stage.node == node; });
  std::erase_if(awaited_, [&](const auto& order) { return order.second.node == node; });
  may_have_leftovers_.erase(node);
}

void Assignments::keep_only(const std::set<Ticket>& wanted) {
  disconnect_if([&](Ticket ticket, const Link&) { return !wanted.contains(ticket); });
  forget_blocks([&](Ticket ticket, const Block& held) {
    if (!wanted.contains(ticket)) out_.send(held.stage.node, Unload{ticket});
    return !wanted.contains(ticket);
  });
  while (!may_have_leftovers_.empty()) free_leftovers(*may_have_leftovers_.begin());
}

void Assignments::free_leftovers(std::size_t node) {
  if (may_have_leftovers_.erase(node) > 0) out_.send(node, Unload{});
}

}  // namespace baton
