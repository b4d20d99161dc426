#include "runtime/pipeline/assignments.hpp"

#include <algorithm>
#include <numeric>

#include "base/text.hpp"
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

// NCCL serves a stage only if all of its layers are on one CUDA device.
int sole_cuda_device(const Stage& stage) {
  constexpr std::string_view prefix = "cuda:";
  if (stage.devices.size() != 1 || !stage.devices.front().device.starts_with(prefix) ||
      !stage.experts_in_ram.empty() || !stage.experts_on_disk.empty())
    return Connect::no_gpu;
  return parse_number<int>(stage.devices.front().device.substr(prefix.size()))
      .value_or(Connect::no_gpu);
}

}  // namespace

std::vector<Ticket> Chain::links() const {
  std::set<Ticket> all(next.begin(), next.end());
  all.insert_range(groups);
  all.erase(no_ticket);
  return {all.begin(), all.end()};
}

const Assignments::Block* Assignments::block(Ticket ticket) const {
  return find_in(blocks_, ticket);
}

const Assignments::Link* Assignments::link(Ticket ticket) const { return find_in(links_, ticket); }

bool Assignments::is_intact(const Chain& chain) const {
  const auto has_block = [&](Ticket one) { return one == no_ticket || blocks_.contains(one); };
  const auto has_link = [&](Ticket one) { return links_.contains(one); };
  return std::ranges::all_of(chain.blocks, has_block) &&
         std::ranges::all_of(chain.links(), has_link);
}

BlockSpec Assignments::spec_for(const Plan& plan, const Stage& stage) const {
  BlockSpec spec{.layers = stage.layers,
                 .role = stage.role(),
                 .workload = batched(workload_, plan.decode_batch),
                 .threads = roster_[stage.node].threads,
                 .requantised_to = plan.requantised_to,
                 .experts_on_gpu = stage.experts_on_gpu,
                 .expert_cache_bytes = stage.expert_cache_bytes,
                 .share = stage.share};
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
  for (const auto& [ticket, one] : links_) {
    if (one == wanted) return ticket;
  }
  return no_ticket;
}

Ticket Assignments::connect(const Link& wanted) {
  if (const Ticket made = find_link(wanted); made != no_ticket) return made;
  const Ticket ticket = ++last_ticket_;
  links_.emplace(ticket, wanted);
  auto [caller, called] = std::pair(wanted.nodes.front(), wanted.nodes.back());
  if (wanted.target != no_ticket && !wanted.fills_running)
    out_.send(called, StandBy{wanted.target});
  Connect order{.link = ticket, .fills_running = wanted.fills_running};
  const auto tell = [&](std::size_t node, Connect::End end, std::size_t peer) {
    order.end = end;
    order.peer = cluster_.nodes[peer].address;
    out_.send(node, order);
    awaited_.emplace(ticket, Awaited{node, "connect", out_.now, least_time_allowed, ticket});
  };
  if (!wanted.cuda_devices.empty()) {
    order.nccl_between_machines = cluster_.nccl_between_machines;
    for (const std::size_t node : wanted.nodes)
      order.members.push_back(cluster_.nodes[node].address);
    for (; order.rank < std::ssize(wanted.nodes); ++order.rank) {
      order.cuda_device = wanted.cuda_devices[order.rank];
      tell(wanted.nodes[order.rank], Connect::End::joins, caller);
    }
  } else if (caller == called) {
    tell(caller, Connect::End::both, called);
  } else {
    if (!can_call(cluster_.nodes[caller].address, cluster_.nodes[called].address))
      std::swap(caller, called);
    tell(called, Connect::End::answers, caller);
    tell(caller, Connect::End::dials, called);
  }
  return ticket;
}

Chain Assignments::link_up(std::span<const Stage> stages) {
  Chain chain{std::vector(stages.size(), no_ticket), std::vector(stages.size(), no_ticket)};
  for (const std::span<const Stage> crew : crews_of(stages)) {
    const std::size_t place = chain.groups.size();
    if (const std::size_t next = place + crew.size(); next < stages.size())
      chain.next[place] = connect({{crew.front().node, stages[next].node}});
    Link group;
    for (const Stage& member : crew) {
      group.nodes.push_back(member.node);
      group.cuda_devices.push_back(sole_cuda_device(member));
    }
    chain.groups.resize(place + crew.size(), crew.size() > 1 ? connect(group) : no_ticket);
  }
  return chain;
}

std::vector<Ticket> Assignments::activate(std::span<const Stage> stages, const Chain& chain,
                                          bool prefills) {
  std::vector<Ticket> routes;
  for (std::size_t i = 0; i < stages.size(); ++i) {
    routes.push_back(expect_answer(stages[i].node, "take its route"));
    out_.send(stages[i].node, Activate{routes[i], chain.blocks[i], chain.next[i], stages[i].rank,
                                       stages.front().rank + 1, chain.groups[i], prefills});
  }
  return routes;
}

std::vector<Assignments::Source> Assignments::sources_of(const Chain& chain) const {
  std::vector<Source> sources;
  sources.reserve(chain.blocks.size());
  for (const Ticket ticket : chain.blocks) sources.push_back({ticket, blocks_.at(ticket).stage});
  return sources;
}

// Of a group, a member with the same share has all that the block needs. Otherwise each sends the
// heads that the two have in common, and the leader also the layers that all of them hold whole.
std::vector<Assignments::Link> Assignments::feeds_to(Ticket block,
                                                     std::span<const Source> sources) const {
  const Stage& to = blocks_.at(block).stage;
  std::vector<Link> feeds;
  for (const auto& [ticket, from] : sources) {
    const LayerRange layers = from.layers.overlap(to.layers);
    const bool is_twin = from.share == to.share;
    if (layers.empty() || ticket == block || (from.share.weights == to.share.weights && !is_twin))
      continue;
    std::vector devices{sole_cuda_device(from), sole_cuda_device(to)};
    if (from.node == to.node || std::ranges::contains(devices, Connect::no_gpu)) devices.clear();
    feeds.push_back(
        {{from.node, to.node}, devices, ticket, block, layers, is_twin || from.share.leads()});
  }
  return feeds;
}

std::vector<int> Assignments::all_slots() const {
  std::vector<int> slots(workload_.streams);
  std::iota(slots.begin(), slots.end(), 0);
  return slots;
}

Ticket Assignments::move_cache(const Link& over, MoveCache::Mode mode, std::vector<int> slots) {
  const Ticket link = connect(over);
  const Ticket ticket = ++last_ticket_;
  const std::size_t node = mode == MoveCache::Mode::pull ? over.nodes.back() : over.nodes.front();
  const Stage& target = blocks_.at(over.target).stage;
  out_.send(node, MoveCache{ticket, mode, link, over.source, over.target, over.layers,
                            std::move(slots), target.share, over.with_whole_layers});
  if (mode != MoveCache::Mode::push_behind) {
    const Seconds allowed = time_allowed_for(target.cache_bytes);
    awaited_.emplace(ticket, Awaited{node, "move a cache", out_.now, allowed, link});
  }
  return ticket;
}

std::vector<Ticket> Assignments::await_feeds(const std::vector<Ticket>& sources) {
  std::vector<Ticket> pushes;
  for (const auto& [ticket, feed] : links_) {
    if (!std::ranges::contains(sources, feed.source) || !is_settled(feed.target)) continue;
    pushes.push_back(move_cache(feed, MoveCache::Mode::push_and_wait, all_slots()));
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
  if (!gone) return;
  for (const std::size_t node : std::set(gone.mapped().nodes.begin(), gone.mapped().nodes.end())) {
    if (roster_[node].present) out_.send(node, Disconnect{ticket});
  }
  std::erase_if(awaited_, [&](const auto& order) { return order.second.link == ticket; });
}

void Assignments::remove_node(std::size_t node) {
  disconnect_if([&](Ticket, const Link& one) { return std::ranges::contains(one.nodes, node); });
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
