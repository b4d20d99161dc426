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
  files_[tensor.file].read(tensor.offset + offset, into);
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
