#include "runtime/model/tensor_slice.hpp"

namespace baton {

TensorSlice::TensorSlice(const TensorInfo& whole)
    : part_(whole), period_(whole.bytes()), kept_(period_), ranges_{{0, period_}} {}

TensorSlice::TensorSlice(const TensorInfo& whole, const Cut& cut, const Share& share)
    : part_(whole) {
  const auto bytes_of = [&](std::int64_t length) {
    TensorInfo inner{.dims = whole.dims, .type = whole.type};
    inner.dims.resize(cut.axis + 1);
    inner.dims.back() = length;
    return inner.bytes();
  };
  period_ = bytes_of(whole.dim(cut.axis));
  const UnitRange own = share.of(cut.units);
  for (std::int64_t start = 0; const std::int64_t section : cut.sections) {
    const std::int64_t unit = section / cut.units;
    ranges_.push_back({bytes_of(start + own.begin * unit), bytes_of(own.size() * unit)});
    kept_ += ranges_.back().size;
    start += section;
  }
  part_.dims.at(cut.axis) = whole.dim(cut.axis) / cut.units * own.size();
  part_.offset += ranges_.front().offset;
}

ByteRange TensorSlice::locate(Bytes offset) const {
  Bytes within = offset % kept_;
  auto range = ranges_.begin();
  for (; within >= range->size; ++range) within -= range->size;
  return {offset / kept_ * period_ + range->offset + within, range->size - within};
}

bool TensorSlice::reaches(Bytes offset, Bytes size) const {
  const Bytes begin = offset % period_;
  return std::ranges::any_of(ranges_, [&](const ByteRange& range) {
    const bool is_passed = range.offset + range.size <= begin;  // then the next period has one
    return range.offset + (is_passed ? period_ : 0) < begin + size;
  });
}

}  // namespace baton
