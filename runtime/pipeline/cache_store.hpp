#pragma once

#include <list>
#include <optional>

#include "runtime/pipeline/cache_piece.hpp"

namespace baton {

// Pieces of cache that have no block to be in, kept in host memory within a budget. An entry is
// all the pieces of one block and slot.
class CacheStore {
 public:
  struct Pushed {
    CachePiece piece;
    Ticket link;
  };

  void set_budget(Bytes budget) { budget_ = budget; }
  Bytes bytes() const { return bytes_; }

  // Keeps a piece until its block has loaded. False, with nothing changed, if there is no room.
  bool spill(CachePiece piece, Ticket link);

  // What was spilled for the block, in the order it came for each slot.
  std::vector<Pushed> take_spilled(Ticket block);

  // Keeps a piece of a block that is going, for others to pull. It evicts the oldest other entries
  // held so, and is false if that would not make room.
  bool hold(CachePiece piece);

  // As many of the first `layers` as one held piece has from `begin` on. Nothing on a miss.
  std::optional<CachePiece> held(Ticket block, int slot, LayerRange layers, int begin) const;

  void forget(int slot);
  void clear();

 private:
  struct Entry {
    Ticket block;
    int slot;
    bool spilled;
    Bytes bytes = 0;
    std::vector<Pushed> pieces;
  };

  void add(CachePiece piece, Ticket link);
  void erase_if(const auto& condition);

  Bytes budget_ = 0;
  Bytes bytes_ = 0;
  std::list<Entry> entries_;  // the oldest first
};

}  // namespace baton
