#pragma once

#include <span>
#include <vector>

#include "runtime/pipeline/cache_piece.hpp"

namespace baton {

// The tokens from which each layer of each slot of a block's cache was computed. A cache depends on
// those alone, so after any failure the ledgers say how much of it can be kept.
class CacheLedger {
 public:
  CacheLedger(LayerRange layers, int slots);

  // Those that all the layers hold.
  std::span<const Token> tokens(int slot) const;
  std::int64_t total_tokens() const;

  // All layers now hold `tokens` from `position` on, and nothing after. A run beyond the slot's end
  // is not recorded.
  void note_run(int slot, int position, std::span<const Token> tokens);

  // A piece must start a slot, or continue what its own link has written.
  bool admits(const CachePiece& piece, Ticket link) const;

  // What follows the piece stays, unless the piece has changed a token.
  void note_piece(const CachePiece& piece, Ticket link);

 private:
  struct Layer {
    std::vector<Token> tokens;
    Ticket writer = no_ticket;
  };
  struct Slot {
    std::vector<Layer> layers;
    std::size_t common = 0;
  };

  LayerRange layers_;
  std::vector<Slot> slots_;
};

}  // namespace baton
