#include "runtime/model/tensor_source.hpp"

#include <fcntl.h>
#include <fmt/ranges.h>
#include <unistd.h>
#include <xxhash.h>

#include <algorithm>
#include <array>
#include <map>

#include "planner/blocks.hpp"

namespace baton {
namespace {

constexpr Bytes sample_bytes = 4096;

Bytes sample_size(const TensorInfo& tensor) { return std::min(sample_bytes, tensor.bytes()); }

std::array<Bytes, 3> sample_offsets(const TensorInfo& tensor) {
  const Bytes last = tensor.bytes() - sample_size(tensor);
  return {0, last / 2, last};
}

}  // namespace

TensorSource::TensorSource(TensorIndex index, Fill fill)
    : index_(std::move(index)), fill_(std::move(fill)) {
  if (index_.files.empty()) {
    throw InputError("the model is a manifest, which can be planned but has no weights to run");
  }
  for (const auto& path : index_.files) files_.emplace_back(path);
  for (const TensorInfo& tensor : index_.tensors) by_name_.emplace(tensor.name, &tensor);
}

TensorSource::TensorSource(std::shared_ptr<const TensorSource> whole, const Cuts& cuts,
                           const Share& share)
    : whole_(std::move(whole)) {
  for (const TensorInfo& tensor : whole_->index().tensors) {
    const auto cut = cuts.find(tensor.name);
    slices_.push_back(cut != cuts.end() ? TensorSlice(tensor, cut->second, share)
                                        : TensorSlice(tensor));
    index_.tensors.push_back(slices_.back().part());
  }
  for (const TensorInfo& tensor : index_.tensors) by_name_.emplace(tensor.name, &tensor);
}

void TensorSource::require_slices(const TensorDemand& demand) const {
  TensorDemand of_whole = demand;
  for (const TensorInfo*& tensor : of_whole.tensors) tensor = whole_->find(tensor->name);
  of_whole.filter = [this](const TensorInfo& tensor, Bytes offset, Bytes size) {
    return slices_[&tensor - whole_->index().tensors.data()].reaches(offset, size);
  };
  whole_->require(of_whole);
}

const TensorInfo* TensorSource::find(std::string_view name) const {
  const auto found = by_name_.find(name);
  return found != by_name_.end() ? found->second : nullptr;
}

bool TensorSource::holds(const TensorInfo& tensor, Bytes offset) const {
  const auto place = static_cast<off_t>(tensor.offset + offset);
  return !fill_ || ::lseek(files_[tensor.file].descriptor(), place, SEEK_DATA) == place;
}

void TensorSource::read(const TensorInfo& tensor, Bytes offset, std::span<std::byte> into) const {
  BATON_ASSERT(offset + into.size() <= tensor.bytes());
  if (!whole_) return files_[tensor.file].read(tensor.offset + offset, into);
  const std::size_t place = &tensor - index_.tensors.data();
  while (!into.empty()) {
    const auto [from, most] = slices_[place].locate(offset);
    const Bytes size = std::min<Bytes>(most, into.size());
    whole_->read(whole_->index().tensors[place], from, into.first(size));
    offset += size;
    into = into.subspan(size);
  }
}

std::string TensorSource::fingerprint() const {
  XXH64_hash_t hash = 0;
  const auto mix = [&](const auto& bytes) {
    hash = XXH3_64bits_withSeed(bytes.data(), bytes.size(), hash);
  };
  const std::string own_prefix = architecture_key(index_.metadata, "");
  for (const auto& [key, value] : index_.metadata.values) {
    if (!key.starts_with(own_prefix)) continue;
    mix(key);
    mix(std::visit([](const auto& held) { return fmt::format("{}", held); }, value));
  }

  // Announcing all the reads first lets a cold disk do them together.
  for (const TensorInfo& tensor : index_.tensors) {
    for (const Bytes offset : sample_offsets(tensor)) {
      ::posix_fadvise(files_[tensor.file].descriptor(), static_cast<off_t>(tensor.offset + offset),
                      sample_bytes, POSIX_FADV_WILLNEED);
    }
  }
  std::vector<std::byte> sample;
  for (const auto& [name, tensor] : std::map(by_name_.begin(), by_name_.end())) {
    mix(fmt::format("{} {} {}", name, tensor->dims, tensor->type.id));
    sample.resize(sample_size(*tensor));
    for (const Bytes offset : sample_offsets(*tensor)) {
      read(*tensor, offset, sample);
      mix(sample);
    }
  }
  return fmt::format("{:016x}", hash);
}

std::string TensorSource::edition() const {
  std::string text;
  for (const InputFile& file : files_) {
    text += fmt::format("{} {} ", std::filesystem::absolute(file.path()).string(),
                        std::filesystem::last_write_time(file.path()).time_since_epoch().count());
  }
  return text;
}

TensorIndex without_tokenizer(const TensorIndex& index) {
  TensorIndex rest{.tensors = index.tensors, .files = index.files};
  for (const auto& entry : index.metadata.values) {
    if (!entry.first.starts_with("tokenizer.")) rest.metadata.values.insert(entry);
  }
  return rest;
}

}  // namespace baton
