#pragma once

// The messages in which caches travel.

#include <optional>
#include <vector>

#include "runtime/pipeline/orders.hpp"
#include "transport/payload.hpp"

namespace baton {

// What a piece has of one layer.
struct LayerCache {
  std::vector<std::byte> bytes;
  std::int64_t units = 1;  // as BlockRunner::cache_units()
  UnitRange held{0, 1};    // may be none

  // Between GPUs the bytes go beside the piece, by NCCL, and only the sender has their regions.
  Bytes posted_bytes = 0;
  Regions regions;

  void keep_only(UnitRange wanted);
};

// Consecutive positions of one slot's cache, in consecutive layers.
struct CachePiece {
  Ticket block = no_ticket;  // that it is for
  std::int32_t slot = 0;
  std::int32_t first_layer = 0;
  std::int32_t begin = 0;
  std::vector<Token> tokens;       // from which those positions were computed
  std::vector<LayerCache> caches;  // one for each layer

  LayerRange layers() const { return {first_layer, first_layer + static_cast<int>(caches.size())}; }
  int end() const { return begin + static_cast<int>(tokens.size()); }
  Bytes bytes() const;

  // Leaves out what the receiver of `move` has no place for, or gets from another.
  void narrow(const MoveCache& move);
};

// How much of some layers of a slot has been read: all of them up to `begin`, and the first
// `layers_read` up to `end`.
struct CacheCursor {
  int begin = 0;
  int end = 0;
  int layers_read = 0;

  // Those of `all` that the next piece may have.
  LayerRange unread(LayerRange all) const { return {all.begin + layers_read, all.end}; }

  void pass(const CachePiece& piece, LayerRange all);

  // The cache has changed from this position on.
  void rewind(int position);
};

// Follows some pieces. The receiver sends it back as `passed` once it has dealt with them.
struct CacheFence {
  Bytes sent_bytes = 0;       // on this link so far
  Ticket ticket = no_ticket;  // of a move that these pieces complete
  bool passed = false;
};

// The tokens for which one slot has a cache in every layer of a block.
struct Holding {
  Ticket route = no_ticket;
  std::int32_t slot = 0;
  std::vector<Token> tokens;
  std::optional<std::vector<int>> checkpoints;  // see BlockRunner
};

void write(PayloadWriter& out, const CachePiece& piece);
void write(PayloadWriter& out, const Holding& holding);
void read(PayloadReader& in, CachePiece& piece);
void read(PayloadReader& in, Holding& holding);

}  // namespace baton
