#pragma once

#include <memory>
#include <stop_token>
#include <string>
#include <string_view>
#include <unordered_map>

#include "base/file.hpp"
#include "base/progress.hpp"
#include "runtime/model/tensor_slice.hpp"

namespace baton {

// Tensors that are about to be read.
struct TensorDemand {
  std::vector<const TensorInfo*> tensors;
  std::weak_ptr<void> pager;  // if set, they are read for as long as it lasts, and not just once
  std::stop_token stop;
  Progress progress;
  // If set, whether any of these bytes of a tensor will be read.
  std::function<bool(const TensorInfo&, Bytes offset, Bytes size)> filter;

  void report(std::string_view what, Bytes done, Bytes total) const {
    if (progress) progress(what, done, total);
  }
};

// Where a stage's weights come from: a GGUF or its shards, or a file with holes that are filled on
// demand. Thread-safe.
class TensorSource {
 public:
  using Fill = std::function<void(const TensorSource&, const TensorDemand&)>;

  // Throws InputError for a manifest, which has no weights.
  explicit TensorSource(TensorIndex index, Fill fill = {});

  // One member's share of `whole`, as if the file held no more. Only the offsets of stacked
  // matrices are then of use.
  TensorSource(std::shared_ptr<const TensorSource> whole, const Cuts& cuts, const Share& share);

  TensorSource(const TensorSource&) = delete;
  TensorSource& operator=(const TensorSource&) = delete;

  const TensorIndex& index() const { return index_; }
  const std::vector<InputFile>& files() const { return whole_ ? whole_->files() : files_; }

  // Null if there is no such tensor.
  const TensorInfo* find(std::string_view name) const;

  // Comes before any read of those tensors, from one thread at a time. Throws Error.
  void require(const TensorDemand& demand) const {
    if (whole_) require_slices(demand);
    if (fill_ && !demand.tensors.empty()) fill_(*this, demand);
  }

  // False in a hole. It does not tell whether the bytes are right.
  bool holds(const TensorInfo& tensor, Bytes offset) const;

  void read(const TensorInfo& tensor, Bytes offset, std::span<std::byte> into) const;

  // Tells models apart without reading them whole: a hash of the architecture's settings, each
  // tensor's name, shape and type, and samples of its start, middle and end. The same for a file
  // and for its shards.
  std::string fingerprint() const;

  // The files' paths and times, which change when any of their bytes do.
  std::string edition() const;

 private:
  void require_slices(const TensorDemand& demand) const;

  TensorIndex index_;
  Fill fill_;
  std::vector<InputFile> files_;
  std::unordered_map<std::string_view, const TensorInfo*> by_name_;
  std::shared_ptr<const TensorSource> whole_;  // if this is a share
  std::vector<TensorSlice> slices_;            // then by tensor
};

// All that a worker needs, in far less memory.
TensorIndex without_tokenizer(const TensorIndex& index);

}  // namespace baton
