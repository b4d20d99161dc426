#pragma once

#include <algorithm>
#include <compare>
#include <string>

namespace baton {

// Half-open: layers begin, begin + 1, ..., end - 1.
struct LayerRange {
  int begin = 0;
  int end = 0;

  int size() const { return end - begin; }
  bool empty() const { return end <= begin; }
  bool contains(int layer) const { return begin <= layer && layer < end; }
  LayerRange overlap(LayerRange other) const {
    return {std::max(begin, other.begin), std::min(end, other.end)};
  }
  std::string text() const { return std::to_string(begin) + ':' + std::to_string(end); }

  auto operator<=>(const LayerRange&) const = default;
};

// Of W ranks, rank r runs block W - 1 - r, so the mapping is its own inverse.
inline int rank_of_block(int block, int world_size) { return world_size - 1 - block; }

// The layers of `rank` in an even split. The earliest blocks take the remainder.
inline LayerRange even_share(int layers, int rank, int world_size) {
  const auto start = [&](int block) {
    const int remainder = layers % world_size;
    return block * (layers / world_size) + (block < remainder ? block : remainder);
  };
  const int block = rank_of_block(rank, world_size);
  return {start(block), start(block + 1)};
}

enum class StageRole { single, first, middle, last };

inline StageRole role_of_rank(int rank, int world_size) {
  if (world_size == 1) return StageRole::single;
  if (rank == 0) return StageRole::last;
  return rank == world_size - 1 ? StageRole::first : StageRole::middle;
}

inline bool embeds(StageRole role) { return role == StageRole::single || role == StageRole::first; }
inline bool samples(StageRole role) { return role == StageRole::single || role == StageRole::last; }

}  // namespace baton
