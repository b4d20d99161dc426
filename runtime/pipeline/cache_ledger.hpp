#pragma once

#include <span>
#include <vector>

#include "runtime/pipeline/cache_piece.hpp"

namespace baton {

// The tokens from which each layer of each slot of a block's cache was computed. A cache depends on
// those alone, so after any failure the ledgers say how much of it can be kept.
class CacheLedger {
 public:
  // `units` has those that the block holds of each of its layers.
  CacheLedger(int first_layer, std::span<const UnitRange> units, int slots);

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
  // Units of a layer that have one history. A group's members each send their own.
  struct Lane {
    UnitRange units;
    std::vector<Token> tokens;
    Ticket writer = no_ticket;
  };
  using Layer = std::vector<Lane>;  // in order
  struct Slot {
    std::vector<Layer> layers;
    std::size_t common = 0;
  };

  static void part_lanes(Layer& layer, std::int64_t at);

  LayerRange layers_;
  std::vector<Slot> slots_;
};

}  // namespace baton
