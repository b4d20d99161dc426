#pragma once

#include "planner/cuts.hpp"
#include "planner/share.hpp"

namespace baton {

struct ByteRange {
  Bytes offset = 0;
  Bytes size = 0;
};

// The bytes of a tensor that one member of a group keeps: the same ranges of each row, of each
// matrix, or of the whole.
class TensorSlice {
 public:
  explicit TensorSlice(const TensorInfo& whole);  // keeps it all
  TensorSlice(const TensorInfo& whole, const Cut& cut, const Share& share);

  const TensorInfo& part() const { return part_; }

  // Where the part's bytes from `offset` on are in the whole, as far as they lie together.
  ByteRange locate(Bytes offset) const;

  // Whether it keeps any of these bytes of the whole.
  bool reaches(Bytes offset, Bytes size) const;

 private:
  TensorInfo part_;
  Bytes period_;
  Bytes kept_ = 0;  // of each period
  std::vector<ByteRange> ranges_;
};

}  // namespace baton
