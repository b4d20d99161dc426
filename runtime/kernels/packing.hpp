#pragma once

#include <cstddef>
#include <cstdint>

namespace baton {

inline constexpr int panel_rows = 32;

// How a matrix is rearranged, in the bytes that it has in the file, so that a vector's lanes are
// its rows. Each panel of 32 rows is cut into slabs of columns. A slab holds its blocks' words
// transposed: the first word of all 32 rows, then the second. Scales that would put those words out
// of step follow them, transposed too. Rows after the last whole panel stay as they are.
struct Packing {
  int slab_values;  // the last slab of a row may have fewer
  int block_values;
  int block_bytes;
  int scale_bytes = 0;
  int scale_offset = 0;  // in a block: at its start or its end
  int word_bytes = 4;

  constexpr int words_offset() const { return scale_offset == 0 ? scale_bytes : 0; }
  constexpr int words_bytes() const { return block_bytes - scale_bytes; }
  constexpr std::size_t bytes(std::int64_t values) const {
    return values / block_values * block_bytes;
  }
  constexpr std::int64_t slabs(std::int64_t width) const {
    return (width + slab_values - 1) / slab_values;
  }
};

}  // namespace baton
