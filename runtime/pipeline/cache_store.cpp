#include "runtime/pipeline/cache_store.hpp"

#include <algorithm>

namespace baton {
namespace {

auto is_of(Ticket block, int slot) {
  return [=](const auto& entry) { return entry.block == block && entry.slot == slot; };
}

}  // namespace

void CacheStore::erase_if(const auto& condition) {
  entries_.remove_if([&](const Entry& entry) {
    const bool goes = condition(entry);
    if (goes) bytes_ -= entry.bytes;
    return goes;
  });
}

void CacheStore::add(CachePiece piece, Ticket link) {
  auto entry = std::ranges::find_if(entries_, is_of(piece.block, piece.slot));
  if (entry == entries_.end())
    entry = entries_.insert(entries_.end(), {piece.block, piece.slot, link != no_ticket});
  entry->bytes += piece.bytes();
  bytes_ += piece.bytes();
  entry->pieces.push_back({std::move(piece), link});
}

bool CacheStore::spill(CachePiece piece, Ticket link) {
  if (bytes_ + piece.bytes() > budget_) return false;
  add(std::move(piece), link);
  return true;
}

std::vector<CacheStore::Pushed> CacheStore::take_spilled(Ticket block) {
  const auto is_wanted = [&](const Entry& entry) { return entry.spilled && entry.block == block; };
  std::vector<Pushed> all;
  for (Entry& entry : entries_) {
    if (is_wanted(entry)) std::ranges::move(entry.pieces, std::back_inserter(all));
  }
  erase_if(is_wanted);
  return all;
}

bool CacheStore::hold(CachePiece piece) {
  const auto may_go = [&](const Entry& entry) {
    return !entry.spilled && !is_of(piece.block, piece.slot)(entry);
  };
  Bytes staying = 0;
  for (const Entry& entry : entries_) staying += may_go(entry) ? 0 : entry.bytes;
  if (staying + piece.bytes() > budget_) return false;
  erase_if([&](const Entry& entry) { return bytes_ + piece.bytes() > budget_ && may_go(entry); });
  add(std::move(piece), no_ticket);
  return true;
}

std::optional<CachePiece> CacheStore::held(Ticket block, int slot, LayerRange layers,
                                           int begin) const {
  const auto entry = std::ranges::find_if(entries_, is_of(block, slot));
  if (entry == entries_.end() || entry->spilled) return std::nullopt;
  const auto found = std::ranges::upper_bound(
      entry->pieces, std::pair(begin, layers.begin), {},
      [](const Pushed& one) { return std::pair(one.piece.begin, one.piece.layers().end); });
  if (found == entry->pieces.end()) return std::nullopt;
  const CachePiece& whole = found->piece;
  if (whole.begin != begin || whole.first_layer > layers.begin) return std::nullopt;
  layers = layers.overlap(whole.layers());
  const auto first = whole.caches.begin() + (layers.begin - whole.first_layer);
  return CachePiece{block, slot, layers.begin, begin, whole.tokens, {first, first + layers.size()}};
}

void CacheStore::forget(int slot) {
  erase_if([&](const Entry& entry) { return entry.slot == slot; });
}

void CacheStore::clear() {
  entries_.clear();
  bytes_ = 0;
}

}  // namespace baton
