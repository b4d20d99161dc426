#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "planner/tensor_index.hpp"
#include "planner/workload.hpp"

namespace baton {

enum class CacheKind { none, full, windowed, latent, recurrent };

// Every kind of cache can go back this many positions from the furthest that it has reached, or to
// 0.
inline constexpr int rollback_reach = 64;

// To go back, a gated delta layer keeps its state at three positions, and a ring of its inputs: for
// two reaches, and for the positions before them that its convolution may read.
inline constexpr int recurrent_states = 3;
inline constexpr int recurrent_lead = 7;
inline constexpr int recurrent_rows = 2 * rollback_reach + recurrent_lead;

// A GPU attends to rows in blocks of this many.
inline constexpr int gpu_row_block = 256;

// What one layer remembers of a stream. The planner prices this and the runtime allocates from it,
// so that the two cannot drift.
struct CacheShape {
  CacheKind kind = CacheKind::none;
  std::int64_t key_width = 0;    // values a token, over all heads; a latent counts here
  std::int64_t value_width = 0;  // values a token, over all heads
  std::int64_t window = 0;       // tokens a windowed layer looks back
  Bytes state_bytes = 0;         // a stream's fixed state
  Bytes rollback_bytes = 0;      // what a stream keeps besides, to restore an earlier state
  Bytes stated_token_bytes = 0;  // a cluster file's figure, given in place of the widths

  // The layer whose cache this one reads. A device that lacks that layer keeps a copy of its cache.
  std::optional<int> borrowed_from;

  // The layer whose indexer picks the tokens that this one attends to. Both must be on one node.
  std::optional<int> picked_by;

  // Beside its window, a layer may keep one row for each `pool_size` tokens of the whole context.
  std::int64_t pool_size = 0;
  std::int64_t pool_span = 0;   // tokens that such a row is made from; more, if pools overlap
  std::int64_t pool_width = 0;  // values in it

  // The first layer that must be on this one's node.
  int first_needed(int layer) const { return borrowed_from.value_or(picked_by.value_or(layer)); }

  // It cannot go back further than rollback_reach.
  bool forgets() const { return kind == CacheKind::windowed || state_bytes > 0; }

  // With `own` of every `of` heads. All heads read a latent, so that stays whole.
  CacheShape with_heads(std::int64_t own, std::int64_t of) const {
    CacheShape part = *this;
    if (kind == CacheKind::latent) return part;
    part.key_width = key_width * own / of;
    part.value_width = value_width * own / of;
    part.stated_token_bytes = stated_token_bytes * own / of;
    return part;
  }

  // One token's keys and values.
  Bytes token_bytes(TensorType cache_type) const;

  // How many tokens of one stream the layer keeps.
  std::int64_t tokens_kept(const Workload& workload) const;

  // How many pools the first `tokens` tokens begin, and the bytes of one.
  std::int64_t pools(std::int64_t tokens) const;
  Bytes pool_bytes(TensorType cache_type) const;

  // For all of the workload's streams at full context. A borrowed cache counts as 0.
  Bytes bytes(const Workload& workload) const;
};

// One entry for each pipeline layer, from the metadata where there is any and else from tensor
// shapes. An entry is empty where neither tells. Throws InputError for absurd sizes.
std::vector<std::optional<CacheShape>> cache_shapes(const TensorIndex& index);

}  // namespace baton
