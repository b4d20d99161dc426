#include "runtime/pipeline/cache_exchange.hpp"

#include <algorithm>

namespace baton {
namespace {

// The largest stays under the backlog at which a connection makes its sender wait.
constexpr Bytes least_window_bytes = 2 * megabyte;
constexpr Bytes most_window_bytes = 32 * megabyte;
constexpr int fences_per_window = 4;

}  // namespace

void CacheExchange::set_spare_bytes(Bytes spare) {
  store_.set_budget(spare / 2);
  window_bytes_ = std::clamp(spare / 2, least_window_bytes, most_window_bytes);
}

void CacheExchange::order(const MoveCache& move) {
  if (move.mode == MoveCache::Mode::pull) {
    pulls_.insert(move.ticket);
    return hooks_.send(move.link, move);
  }
  if (move.mode != MoveCache::Mode::push_behind) pushes_.insert(move.ticket);
  feed(move);
}

void CacheExchange::serve_pull(const MoveCache& move) { feed(move); }

void CacheExchange::feed(const MoveCache& move) {
  Feed& feed = feeds_[move.link];
  if (std::tie(feed.move.from, feed.move.to, feed.move.layers) !=
      std::tie(move.from, move.to, move.layers)) {
    feed.sent.clear();
  }
  feed.move = move;
  for (const int slot : move.slots) feed.sent.try_emplace(slot);
  if (move.mode == MoveCache::Mode::push_and_end && !move.slots.empty()) {
    feed.ending[move.slots.front()] = move.ticket;
  } else if (move.mode != MoveCache::Mode::push_behind) {
    feed.unfenced_moves.push_back(move.ticket);
  }
}

void CacheExchange::collect(Ticket link, const Regions& regions) const {
  DeviceCollectives* device = hooks_.device(link);
  if (device == nullptr) throw Error("posted a cache where there is no NCCL");
  device->collect(regions, 1 - device->rank());
}

void CacheExchange::receive(Ticket link, CachePiece piece) {
  if (StageRunner* block = hooks_.find(piece.block)) {
    block->restore(piece, link, std::bind_front(&CacheExchange::collect, this, link));
    return note_change(piece.block, piece.slot, piece.begin);
  }
  if (piece.bytes() > max_payload_bytes) throw Error("a piece of cache is too large");
  Regions posted;
  for (LayerCache& cache : piece.caches) {
    if (cache.posted_bytes == 0) continue;
    cache.bytes.resize(std::exchange(cache.posted_bytes, 0));
    posted.emplace_back(cache.bytes);
  }
  if (!posted.empty()) collect(link, posted);
  if (!store_.spill(std::move(piece), link))
    throw Error("no room for more than {} of cache", format_bytes(store_.bytes()));
}

void CacheExchange::receive(Ticket link, CacheFence fence) {
  if (!std::exchange(fence.passed, true)) {
    if (pulls_.erase(fence.ticket) > 0) hooks_.done(fence.ticket);
    return hooks_.send(link, fence);
  }
  if (pushes_.erase(fence.ticket) > 0) hooks_.done(fence.ticket);
  if (const auto feed = feeds_.find(link); feed != feeds_.end())
    feed->second.passed_bytes = std::min(fence.sent_bytes, feed->second.sent_bytes);
}

void CacheExchange::note_change(Ticket block, int slot, int position) {
  for (auto& [link, feed] : feeds_) {
    const auto sent = feed.sent.find(slot);
    if (feed.move.from == block && sent != feed.sent.end()) sent->second.rewind(position);
  }
}

std::optional<CachePiece> CacheExchange::next_piece(const MoveCache& move, int slot,
                                                    const CacheCursor& at) {
  StageRunner* block = hooks_.find(move.from);
  return block != nullptr ? block->save(slot, move.layers, at, hooks_.device(move.link) != nullptr)
                          : store_.held(move.from, slot, at.unread(move.layers), at.begin);
}

void CacheExchange::fence(Feed& feed, Ticket move) {
  feed.fenced_bytes = feed.sent_bytes;
  hooks_.send(feed.move.link, CacheFence{feed.sent_bytes, move});
}

void CacheExchange::post(const CachePiece& piece, Ticket link) const try {
  Regions all;
  for (const LayerCache& cache : piece.caches) all.append_range(cache.regions);
  DeviceCollectives* device = hooks_.device(link);
  if (!all.empty()) device->post(all, 1 - device->rank());
} catch (const LinkError&) {
  return;  // the receiver has been told, and ends the link
}

// False if the window is full.
bool CacheExchange::pump(Feed& feed, int slot, CacheCursor& sent) {
  while (feed.sent_bytes - feed.passed_bytes < window_bytes_) {
    std::optional<CachePiece> piece = next_piece(feed.move, slot, sent);
    if (!piece) return true;
    piece->block = feed.move.to;
    piece->narrow(feed.move);
    sent.pass(*piece, feed.move.layers);
    feed.sent_bytes += piece->bytes();
    post(*piece, feed.move.link);
    hooks_.send(feed.move.link, std::move(*piece));
    if (feed.sent_bytes - feed.fenced_bytes >= least_window_bytes / fences_per_window)
      fence(feed, no_ticket);
  }
  return false;
}

void CacheExchange::pump(Feed& feed) {
  for (auto next = feed.sent.begin(); next != feed.sent.end();) {
    if (!pump(feed, next->first, next->second)) return;
    const auto ended = feed.ending.extract(next->first);
    if (ended) fence(feed, ended.mapped());
    next = ended ? feed.sent.erase(next) : std::next(next);
  }
  for (const Ticket move : std::exchange(feed.unfenced_moves, {})) fence(feed, move);
}

void CacheExchange::pump() {
  for (auto& [link, feed] : feeds_) pump(feed);
}

void CacheExchange::park(Ticket block, std::span<const int> slots) {
  StageRunner* runner = hooks_.find(block);
  if (runner == nullptr) return;
  const LayerRange layers = runner->spec().layers;
  for (const int slot : slots) {
    for (CacheCursor at; auto piece = runner->save(slot, layers, at);) {
      at.pass(*piece, layers);
      piece->block = block;
      if (!store_.hold(std::move(*piece))) break;
    }
  }
}

std::set<Ticket> CacheExchange::fill(Ticket block) {
  std::set<Ticket> refused;
  for (auto& [piece, link] : store_.take_spilled(block)) {
    try {
      receive(link, std::move(piece));
    } catch (const Error&) {
      refused.insert(link);
    }
  }
  return refused;
}

}  // namespace baton
