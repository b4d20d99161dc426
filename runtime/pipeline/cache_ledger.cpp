#include "runtime/pipeline/cache_ledger.hpp"

#include <algorithm>

namespace baton {

CacheLedger::CacheLedger(LayerRange layers, int slots)
    : layers_(layers), slots_(slots, Slot{std::vector<Layer>(layers.size())}) {}

std::span<const Token> CacheLedger::tokens(int slot) const {
  return std::span(slots_[slot].layers.front().tokens).first(slots_[slot].common);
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
    layer.tokens.resize(held.common);
    if (continues) layer.tokens.insert(layer.tokens.end(), tokens.begin(), tokens.end());
    layer.writer = no_ticket;
  }
  held.common = held.layers.front().tokens.size();
}

bool CacheLedger::admits(const CachePiece& piece, Ticket link) const {
  const LayerRange layers = piece.layers();
  if (piece.slot >= std::ssize(slots_) || layers.empty() || layers.overlap(layers_) != layers)
    return false;
  const auto held =
      std::span(slots_[piece.slot].layers).subspan(layers.begin - layers_.begin, layers.size());
  return piece.begin == 0 || std::ranges::all_of(held, [&](const Layer& layer) {
           return layer.writer == link && piece.begin <= std::ssize(layer.tokens);
         });
}

void CacheLedger::note_piece(const CachePiece& piece, Ticket link) {
  Slot& slot = slots_[piece.slot];
  for (Layer& layer :
       std::span(slot.layers).subspan(piece.first_layer - layers_.begin, piece.caches.size())) {
    layer.writer = link;
    const auto [fresh, stale] =
        std::ranges::mismatch(piece.tokens, std::span(layer.tokens).subspan(piece.begin));
    if (fresh == piece.tokens.end()) continue;
    layer.tokens.resize(piece.begin + (fresh - piece.tokens.begin()));
    slot.common = std::min(slot.common, layer.tokens.size());
    layer.tokens.insert(layer.tokens.end(), fresh, piece.tokens.end());
  }
  const std::vector<Token>& first = slot.layers.front().tokens;
  const auto agrees = [&](const Layer& layer) {
    return slot.common < layer.tokens.size() && layer.tokens[slot.common] == first[slot.common];
  };
  while (std::ranges::all_of(slot.layers, agrees)) ++slot.common;
}

}  // namespace baton
