#include "runtime/pipeline/cache_ledger.hpp"

#include <algorithm>

namespace baton {

CacheLedger::CacheLedger(int first_layer, std::span<const UnitRange> units, int slots)
    : layers_{first_layer, first_layer + static_cast<int>(units.size())} {
  Slot empty;
  for (const UnitRange own : units) empty.layers.push_back({{own}});
  slots_.assign(slots, empty);
}

std::span<const Token> CacheLedger::tokens(int slot) const {
  return std::span(slots_[slot].layers.front().front().tokens).first(slots_[slot].common);
}

std::int64_t CacheLedger::total_tokens() const {
  std::size_t total = 0;
  for (const Slot& slot : slots_) total += slot.common;
  return static_cast<std::int64_t>(total);
}

void CacheLedger::note_run(int slot, int position, std::span<const Token> tokens) {
  Slot& held = slots_[slot];
  const bool continues = std::cmp_less_equal(position, held.common);
  if (continues) held.common = position;
  for (Layer& layer : held.layers) {
    Lane& lane = layer.front();
    lane.units.end = layer.back().units.end;
    layer.resize(1);
    lane.tokens.resize(held.common);
    if (continues) lane.tokens.append_range(tokens);
    lane.writer = no_ticket;
  }
  held.common = held.layers.front().front().tokens.size();
}

bool CacheLedger::admits(const CachePiece& piece, Ticket link) const {
  const LayerRange layers = piece.layers();
  if (piece.slot >= std::ssize(slots_) || layers.empty() || layers.overlap(layers_) != layers)
    return false;
  for (int place = layers.begin - layers_.begin; const LayerCache& cache : piece.caches) {
    std::int64_t covered = 0;
    for (const Lane& lane : slots_[piece.slot].layers[place++]) {
      const bool goes_on = lane.writer == link && piece.begin <= std::ssize(lane.tokens);
      if (piece.begin == 0 || goes_on) covered += lane.units.overlap(cache.held).size();
    }
    if (covered < cache.held.size()) return false;
  }
  return true;
}

void CacheLedger::part_lanes(Layer& layer, std::int64_t at) {
  const auto lane = std::ranges::find_if(
      layer, [&](const Lane& one) { return one.units.begin < at && at < one.units.end; });
  if (lane == layer.end()) return;
  Lane rest = *lane;
  lane->units.end = rest.units.begin = at;
  layer.insert(lane + 1, std::move(rest));
}

void CacheLedger::note_piece(const CachePiece& piece, Ticket link) {
  Slot& slot = slots_[piece.slot];
  for (int place = piece.first_layer - layers_.begin; const LayerCache& cache : piece.caches) {
    Layer& layer = slot.layers[place++];
    part_lanes(layer, cache.held.begin);
    part_lanes(layer, cache.held.end);
    for (Lane& lane : layer) {
      if (!cache.held.contains(lane.units.begin)) continue;
      lane.writer = link;
      const auto [fresh, stale] =
          std::ranges::mismatch(piece.tokens, std::span(lane.tokens).subspan(piece.begin));
      if (fresh == piece.tokens.end()) continue;
      lane.tokens.resize(piece.begin + (fresh - piece.tokens.begin()));
      slot.common = std::min(slot.common, lane.tokens.size());
      lane.tokens.insert(lane.tokens.end(), fresh, piece.tokens.end());
    }
  }
  const std::vector<Token>& first = slot.layers.front().front().tokens;
  const auto agrees = [&](const Layer& layer) {
    return std::ranges::all_of(layer, [&](const Lane& lane) {
      return slot.common < lane.tokens.size() && lane.tokens[slot.common] == first[slot.common];
    });
  };
  while (std::ranges::all_of(slot.layers, agrees)) ++slot.common;
}

}  // namespace baton
